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
from fusiontool.hotspot.learning.card import MODEL_RECORD, ModelCard
from fusiontool.hotspot.stages.extract import tracks_path
from fusiontool.hotspot.stages.labelled import LabelledVideos
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log
from fusiontool.runtime.provenance import Provenance, read_provenance, require_current

if TYPE_CHECKING:
    from fusiontool.hotspot.learning.methods import Model


@dataclass(frozen=True)
class TrainedModel:
    folder: Path
    record: Provenance
    card: ModelCard

    @classmethod
    def find(cls, config: HotspotConfig, given: Path | None) -> TrainedModel:
        """A config's own model must match the labels or videos that it was trained on.

        Any other is taken as it is.
        """
        folder = given or config.output / "model"
        may_lack_labels = config.videos and (config.labels_optional or not config.labels)
        is_trainable = label_files(config, required=False) or (
            may_lack_labels and _is_without_labels(folder)
        )
        if given is None and is_trainable:
            wanted = LabelledVideos.of(config).training_record(config)
            record: Provenance | None = require_current(wanted, folder / MODEL_RECORD)
        else:
            record = read_provenance(folder / MODEL_RECORD)
        if record is None or record.command != "hotspot train":
            raise InputError(
                f"{folder} holds no model. Run `fusiontool hotspot train`, or give --model."
            )
        with _reading(folder):
            return cls(folder, record, ModelCard.read(folder, record))

    @property
    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.is_file())

    def load(self, config: HotspotConfig) -> Model:
        """Only this imports torch, so a run that finds its work done does not wait for it."""
        from fusiontool.hotspot.learning.device import choose_compute
        from fusiontool.hotspot.learning.methods import load_model

        if not self.card.views:
            log.warning("This model is too old to notice an unfamiliar view. Train it again.")
        compute = choose_compute(config.device, config.jobs)
        with _reading(self.folder):
            return load_model(self.folder, self.card, compute)

    def unseen_labels(
        self, config: HotspotConfig, videos: Mapping[str, Path]
    ) -> dict[str, pd.DataFrame]:
        """The labels of those `videos` whose discharge the model was not trained on."""
        unseen = {n: p for n, p in videos.items() if not self.card.has_seen(n, config.train.names)}
        files = label_files(config, required=False) if unseen else []
        if unseen and config.labels and not (files or config.labels_optional):
            log.warning("There is no %s yet, so nothing is scored.", listing(config.labels))
        return read_labels(files, unseen, config.label_names, required=False)

    def read_tracks(self, config: HotspotConfig, name: str) -> VideoTracks:
        """An extracted video, on the scale that the model expects."""
        video = VideoTracks.read(tracks_path(config, name))
        scale = self.card.full_scale(video.pixel_type, video.brightest, config)
        return replace(video, full_scale=scale)


def _is_without_labels(folder: Path) -> bool:
    record = read_provenance(folder / MODEL_RECORD)
    return record is not None and "assumed" in record.summary


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"The model in {folder} is incomplete or damaged.") from error
