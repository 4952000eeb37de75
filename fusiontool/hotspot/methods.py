"""The methods that a config can name. Their code is imported on use, since it needs torch."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.runtime.progress import log


def _in_train(*names: str) -> tuple[str, ...]:
    return tuple(f"train.{name}" for name in names)


SPLIT_KEYS = ("seed", "label_names", *_in_train("unlabelled", "split_by", "names", "holdout"))
COMMON_KEYS = ("method", "detect", "track", *_in_train("weights", "hot_spot_against_rest"))
NETWORK_KEYS = _in_train(
    "crops", "crop_size", "augmentation", "epochs", "learning_rate", "batch_tracks"
)
CLASSIFIER_KEYS = _in_train("classifier", "fusion", "resampling", "neighbours", "search")


class Method(NamedTuple):
    """A way to classify tracks: the names of its `Trainer`, `Model` and `Judge`, and its traits.

    `keys` returns the method's own config keys that it reads. Cells of a sweep that agree in the
    `network_keys`, if there are any, share one network. `rounds` is the default of `train.rounds`.
    """

    trainer: str
    model: str
    judge: str
    keys: Callable[[HotspotConfig], tuple[str, ...]]
    needs_labels: bool
    training_seconds_per_track: float
    classifying_seconds_per_video: float
    network_keys: tuple[str, ...] = ()
    rounds: int | None = None


def _published_keys(config: HotspotConfig) -> tuple[str, ...]:
    is_network = config.train.classifier == "network"
    return (*NETWORK_KEYS, *(["train.classifier"] if is_network else CLASSIFIER_KEYS))


METHODS = {
    "temporal": Method(
        trainer="learning.temporal.trainer:TemporalTrainer",
        model="learning.temporal.model:TemporalModel",
        judge="live.judges:TemporalJudge",
        keys=lambda _: ("temporal",),
        needs_labels=False,
        training_seconds_per_track=0.03,
        classifying_seconds_per_video=1,
    ),
    "published": Method(
        trainer="learning.published.trainer:PublishedTrainer",
        model="learning.published.model:PublishedModel",
        judge="live.judges:PublishedJudge",
        keys=_published_keys,
        needs_labels=True,
        training_seconds_per_track=1,
        classifying_seconds_per_video=10,
        network_keys=NETWORK_KEYS,
        rounds=1,
    ),
}


def lacks_model(config: HotspotConfig, given: Path | None) -> bool:
    """Whether no model is `given` or trained. That is said, since alarms then do without."""
    if is_lacking := not given and not (config.output / "model").exists():
        log.warning("There is no model in %s, so only limits and heating count.", config.output)
    return is_lacking


def imported(name: str) -> Any:
    """Return the class that a `Method` names."""
    return resolve_name(f"fusiontool.hotspot.{name}")


def model_keys(config: HotspotConfig) -> tuple[str, ...]:
    """The keys that the config's method reads, apart from `SPLIT_KEYS`."""
    return (*COMMON_KEYS, *METHODS[config.method].keys(config))


def is_read(config: HotspotConfig, key: str) -> bool:
    return bool({key, key.split(".")[0]} & set(model_keys(config)))
