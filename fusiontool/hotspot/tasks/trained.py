"""The stored model that a command applies."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from safetensors import SafetensorError

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.read import label_files, read_labels
from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.methods import METHODS, imported
from fusiontool.hotspot.tasks.training import LabelledVideos
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runner import ledger
from fusiontool.runner.records import FOLDER_STAMP, read_fields
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.fingerprints import checksum, short_name
from fusiontool.runtime.progress import log

if TYPE_CHECKING:
    from fusiontool.hotspot.learning.protocols import Model


@dataclass(frozen=True)
class TrainedModel:
    """A model's folder and card. `config` is the user's, with the detector that training had."""

    folder: Path
    card: ModelCard
    config: HotspotConfig

    @classmethod
    def find(cls, config: HotspotConfig, given: Path | None) -> TrainedModel:
        """Open the `given` model as it is, or else the config's own, which must not be stale."""
        folder = given or config.output / "model"
        stamp = read_fields(folder)
        may_lack_labels = config.videos and (config.labels_optional or not config.labels)
        had_no_labels = may_lack_labels and "assumed" in stamp.get("summary", {})
        if given is None and (had_no_labels or label_files(config, required=False)):
            ledger.require(LabelledVideos.of(config).model_recipe(config))
        if stamp.get("command") != "hotspot train":
            raise InputError(
                f"{folder} holds no model. Run `fusiontool hotspot train`, or give --model."
            )
        with _reading(folder):
            card = ModelCard.read(folder, stamp)
        return cls(folder, card, card.applied_to(config))

    @property
    def identity(self) -> dict[str, str]:
        """Where the model lies, and a digest of its files that any copy of it shares."""
        digest = short_name(*(checksum(path).split()[0] for path in self.files))
        return {"folder": str(self.folder), "method": self.card.method, "digest": digest}

    @property
    def files(self) -> list[Path]:
        files = (path for path in self.folder.glob("[!.]*") if path.is_file())
        return sorted(path for path in files if path.name != FOLDER_STAMP)

    def load(self, cpus: int | None = None) -> Model:
        """Read the weights. Only this imports torch, so a run with nothing to do starts fast."""
        from fusiontool.hotspot.learning.device import choose_compute

        compute = choose_compute(self.config.device, cpus or self.config.jobs)
        with _reading(self.folder):
            return imported(METHODS[self.card.method].model).load(self.folder, self.card, compute)

    def read_tracks(self, path: Path) -> VideoTracks:
        """Read a tracks file, on the scale that the model expects."""
        video = VideoTracks.read(path)
        scale = self.card.full_scale(video.pixel_type, video.brightest, self.config)
        return replace(video, full_scale=scale)


def unseen_labels(
    config: HotspotConfig, trained: TrainedModel | None, videos: Mapping[str, Path]
) -> dict[str, pd.DataFrame]:
    """The labels of those `videos` whose discharge the model was not trained on."""
    names = config.train.names
    unseen = {n: p for n, p in videos.items() if not (trained and trained.card.has_seen(n, names))}
    files = label_files(config, required=False) if unseen else []
    if unseen and config.labels and not (files or config.labels_optional):
        log.warning("There is no %s yet, so nothing is scored.", listing(config.labels))
    return read_labels(files, unseen, config.label_names, required=False)


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"The model in {folder} is incomplete or damaged.") from error
