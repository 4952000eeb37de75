"""`hotspot watch`: raise alarms on a live source."""

import gc
import io
import json
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.watching import Announce, Source, Watch
from fusiontool.hotspot.tasks.trained import TrainedModel
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import detection_pool
from fusiontool.hotspot.video.batches import NATIVE_TYPES
from fusiontool.hotspot.video.growing import growing_frames
from fusiontool.hotspot.video.piped import raw_frames
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log
from fusiontool.runtime.result import Result


def print_line(event: dict[str, Any]) -> None:
    print(json.dumps(event), flush=True)


def watch(
    config: HotspotConfig,
    source: Path | None = None,
    model: Path | None = None,
    announce: Announce = print_line,
) -> Result:
    """Follow the HDF5 file `source`, or else raw frames on stdin, until it ends or Ctrl-C.

    `announce` gets each alarm and each change of state at once. Nothing is written. The model
    is taken as it is, since the videos that it was trained on need not be at hand.
    """
    frames = _source(config, source)
    trained = TrainedModel.find(config, model or config.output / "model")
    config = trained.config
    live = LiveModel(trained.load(), config)
    watching = Watch(live, config, announce)
    with live.running(), detection_pool(config.jobs) as pool, suppress(KeyboardInterrupt):
        # A file's type is not known before it exists.
        for name in NATIVE_TYPES if source else [config.watch.pixel_type]:
            live.warm_up(np.dtype(name))
        # Otherwise the collector would now and then spend several frames on the libraries' objects.
        gc.freeze()
        try:
            announce({"event": "ready", **live.rule.settings})
            log.info("Watching %s", source or "stdin")
            watching.run(frames, pool)
        finally:
            gc.unfreeze()
    return Result([], {"event": "end", **watching.summary()})


def _source(config: HotspotConfig, path: Path | None) -> Source:
    if config.watch.width and config.watch.height and (path is None or config.video.offset):
        # Refuses a mask that does not fit, before the discharge begins.
        shape = config.watch.height, config.watch.width
        Detector(config.detect, shape, config.video.offset or (0, 0))
    if path is not None:
        if not path.parent.is_dir():
            raise InputError(f"Cannot wait for {path}: there is no folder {path.parent}.")
        return partial(growing_frames, path, config)
    if not (config.watch.width and config.watch.height):
        raise InputError(
            "Raw frames on stdin need watch.width and watch.height. To follow an HDF5 file, name "
            "it after the config."
        )
    return lambda _: raw_frames(io.FileIO(sys.stdin.fileno(), closefd=False), config)
