"""`hotspot watch`: raise alarms on live sources."""

import gc
import json
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool import __version__
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.guard import Guard
from fusiontool.hotspot.guard.regions import check_cameras
from fusiontool.hotspot.live.announcer import Announce, Announcer, stamped
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.record import Record
from fusiontool.hotspot.live.sources import STDIN, Source, Sources
from fusiontool.hotspot.live.watching import Watch
from fusiontool.hotspot.methods import lacks_model
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import detection_pool
from fusiontool.hotspot.video.batches import NATIVE_TYPES
from fusiontool.runtime.errors import describe, listing
from fusiontool.runtime.progress import log
from fusiontool.runtime.result import Result

# How long the tracking may keep a thread waiting that has a frame to check. Python's own is 5 ms.
SWITCH_SECONDS = 0.0005


def print_line(event: dict[str, Any]) -> None:
    print(json.dumps(event), flush=True)


def watch(
    config: HotspotConfig,
    source: Path | Sequence[Path | str] | None = None,
    model: Path | None = None,
    announce: Announce = print_line,
    replay: bool = False,
    record: Path | None = None,
) -> Result:
    """Follow HDF5 files, pipes and folders, by default stdin, until all end, Ctrl-C or SIGTERM.

    `announce` gets each event at once, from several threads in turn. `replay` admits files that
    are already finished. Nothing is written but a `record` in that folder. The model is taken as
    it is, since the videos that it was trained on need not be at hand.
    """
    words = [source] if isinstance(source, Path | str) else source or [STDIN]
    with ExitStack() as stack:
        stop, announcer = stack.enter_context(_stopped_by_signals()), Announcer(announce)
        sources, folders = Sources(config, replay, record).named(words)
        _check_views(config, sources, are_all=not folders)
        (config, live, identity), keeper = _load(config, model), None
        if record:
            origin = {"model": identity, "version": __version__}
            origin["config"] = config.model_dump(mode="json")
            keeper = Record(record, config.watch.record_seconds, origin, announcer)
            stack.callback(keeper.close)
            announcer.listeners.append(keeper.note)
        stack.enter_context(live.running())
        pool = stack.enter_context(detection_pool(config.jobs))
        # A file's type is not known before it exists.
        has_files = folders or not all(each.is_pipe for each in sources)
        for name in NATIVE_TYPES if has_files else [config.watch.pixel_type]:
            live.warm_up(np.dtype(name))
        # Otherwise the collector would now and then spend several frames on the libraries' objects.
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        announcer("ready", model=identity, **live.rule.settings)
        log.info("Watching %s", listing("stdin" if word == STDIN else word for word in words))
        watching = Watch(config, live, pool, announcer, keeper, replay)
        watching.run(sources, folders, stop)
        failures = {name: describe(error) for name, error in watching.errors.items()}
        end = stamped("end", **watching.summary())
        if keeper:
            keeper.flush()
            failures |= keeper.failures
            keeper.note(end | {"failures": failures})
    if len(sources) == 1 and not folders and watching.errors:
        raise watching.errors.popitem()[1]
    return Result([keeper.log_path] if keeper else [], end, failures=failures)


def _load(
    config: HotspotConfig, folder: Path | None
) -> tuple[HotspotConfig, LiveModel, dict[str, str] | None]:
    """Return the config with the model's detector, the model and its identity."""
    if lacks_model(config, folder):
        return config, LiveModel(None, config), None
    # Its libraries take seconds to import.
    from fusiontool.hotspot.tasks.trained import TrainedModel

    trained = TrainedModel.find(config, folder or config.output / "model")
    return trained.config, LiveModel(trained.load(), trained.config), trained.identity


def _check_views(config: HotspotConfig, sources: Sequence[Source], are_all: bool) -> None:
    """Refuse masks and regions that do not fit before the discharge, as far as sizes are known."""
    if are_all:
        check_cameras(config, [source.name for source in sources])
    settings, offset = config.watch, config.video.offset
    for source in sources:
        if settings.height and settings.width and (source.is_pipe or offset):
            pixel_type = settings.pixel_type if source.is_pipe else "float32"
            frame = np.empty((settings.height, settings.width), pixel_type)
            Detector(config.detect, frame.shape, offset or (0, 0))
            has_clock = bool(config.frame_rate) or not source.is_pipe
            Guard(config, source.name, frame, offset or (0, 0), has_clock)


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C and SIGTERM set, so that no frame or line is cut in two."""
    stop = threading.Event()

    def handle(number: int, _frame: object) -> None:
        # A second signal kills, in case nobody reads the lines that are left to print.
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (before := signal.getsignal(number)) != signal.SIG_IGN:
                    undo.callback(signal.signal, number, before)
                    signal.signal(number, handle)
        yield stop
