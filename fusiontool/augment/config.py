"""The keys of an augment config."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from fusiontool.runtime.config import ConfigPath, Experiment, OneOrMore, Section
from fusiontool.runtime.errors import listing
from fusiontool.runtime.formats import plain_name

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".xlsx")
LAST_SAMPLE = "last_sample"

Colouring = Literal["none", "covariance", "cross_covariance", "sampled_covariance"]
Method = Literal["hierarchical", "published"]
Variant = Literal[Method, Colouring]
Generator = Literal[Variant, "jitter", "smote"]
MetricGroup = Literal[
    "wasserstein",
    "joint_wasserstein",
    "mmd",
    "correlation_error",
    "covariance_difference",
    "psd_error",
    "kernel_pca",
    "fpca",
    "dtw",
    "som",
    "phases",
    "unseen",
    "realism",
]


def _kind_of_source(value: Any) -> str:
    if isinstance(value, dict):
        return "<per shot>"
    if isinstance(value, list | tuple):
        return "<columns>"
    return (
        "<table>" if plain_name(Path(str(value))).suffix.lower() in TABLE_SUFFIXES else "<signal>"
    )


_Table = Annotated[ConfigPath, Tag("<table>")]
_Signal = Annotated[str, Tag("<signal>")]
_SOURCE_KIND = Discriminator(
    _kind_of_source,
    custom_error_type="source",
    custom_error_message="should hold 'key: value' lines, or name a table or a column",
)
_Members = dict[str, Annotated[OneOrMore[str], Field(min_length=1)]]
ClassSource = Annotated[Annotated[_Members, Tag("<per shot>")] | _Table | _Signal, _SOURCE_KIND]
TimeSource = Annotated[
    Annotated[dict[str, float], Tag("<per shot>")] | _Table | _Signal, _SOURCE_KIND
]
IntervalSource = Annotated[
    Annotated[dict[str, tuple[float, float]], Tag("<per shot>")]
    | Annotated[tuple[str, str], Tag("<columns>")]
    | _Table
    | _Signal,
    _SOURCE_KIND,
]


Count = Annotated[
    Annotated[int, Field(gt=0, le=10**8), Tag("<number>")]
    | Annotated[Literal["balance"], Tag("<word>")],
    Discriminator(lambda value: "<word>" if str(value).isalpha() else "<number>"),
]


def _without_repeats(names: list[str], owner: str) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{owner} lists '{repeated[0]}' twice")
    return names


def stored_name(name: str) -> str:
    """A class's or a signal's name in HDF5, where a slash or a lone dot would mean a place."""
    return "_" if name == "." else name.replace("/", "_")


def check_classes(classes: Mapping[str, list[str]]) -> None:
    for name, shots in classes.items():
        _without_repeats(shots, f"class '{name}'")
        if name in ("", ".") or [*map(stored_name, classes)].count(stored_name(name)) > 1:
            raise ValueError(f"'{name}' cannot name an HDF5 group here; rename the class")


def check_disruptive(disruptive: list[str], classes: Collection[str]) -> None:
    if unknown := set(disruptive) - set(classes):
        raise ValueError(
            f"disruptive names '{min(unknown)}', which is not a class. There are {listing(classes)}"
        )


class DataConfig(Section):
    path: OneOrMore[ConfigPath] = []
    """A file, a folder, a glob, or a list of them."""
    signals: OneOrMore[str] = []
    """Signals to model, in the order of the output. Default: all that the shots share."""
    shots: OneOrMore[str] = []
    """Use only these shots. Default: those of `data.classes`, or else all."""
    classes: ClassSource = {}
    """Each class's shots, a side table, or the column that holds each shot's class. Default:
    `disruptive` and `quiet` if the shots are of both kinds, else `all`."""
    disruptive: OneOrMore[str] = []
    """Classes whose shots end in a disruption, for files that do not say so."""
    shot_column: str = "shot"
    """A long table's column of shot ids."""
    time_column: str = "time"
    """The column or dataset of times."""
    time_unit: Literal["s", "ms", "us"] = "s"
    """Unit of times in files that do not state one. It must be set if shots would last over 100 s,
    or have steps of a second or more. Times in the config are in seconds."""
    clock_units: dict[str, Literal["s", "ms", "us"]] = {}
    """The unit of a signal's own clock, where it differs from `data.time_unit`: `{n_e: ms}`."""
    align: Literal["end", "start"] = "end"
    """Put time 0 at the end of the plasma, or at the start of the data or flat-top."""
    end: TimeSource | None = None
    """End of the plasma: times per shot, a side table, a column of times, or a current signal
    to find it from; `last_sample` keeps whole records. Default: the disruption time when the file
    has one, else the end of the plasma current, else the last sample."""
    flat_top: IntervalSource | None = None
    """Keep only this phase: `[start, end]` per shot, a side table, two columns of times, a
    column that is 1 during it, disruption-py's `time_domain`, or a current signal."""
    onset: TimeSource | None = None
    """Start of the unstable phase: times per shot, a side table, a column of times, or a label
    that turns non-zero."""
    window: PositiveFloat | None = None
    """Seconds to keep from the alignment point. Default: all there is; for `published`, the span
    that a class's shots share."""
    step: PositiveFloat | None = None
    """Grid step in seconds. Default: the data's median step."""
    max_gap: PositiveFloat | None = None
    """Longest gap that `published` fills, in seconds. Default: a quarter of the grid."""
    max_missing: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Largest share of a shot's window that one of its signals may lack. Beyond it `published`
    stops, and `hierarchical` warns."""

    @property
    def side_tables(self) -> list[Path]:
        sources = (self.end, self.flat_top, self.onset, self.classes)
        return [source for source in sources if isinstance(source, Path)]

    @property
    def time_columns(self) -> list[str]:
        """The columns that times are taken from."""
        pair = self.flat_top if isinstance(self.flat_top, tuple) else [self.flat_top]
        end = None if self.end == LAST_SAMPLE else self.end
        return [source for source in (end, *pair, self.onset) if isinstance(source, str)]

    @field_validator("signals", "shots")
    @classmethod
    def _check_repeats(cls, names: list[str]) -> list[str]:
        return _without_repeats(names, "it")

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: Any) -> Any:
        if isinstance(classes, dict):
            check_classes(classes)
        return classes

    @model_validator(mode="after")
    def _check_disruptive(self) -> Self:
        if isinstance(self.classes, dict):
            check_disruptive(self.disruptive, self.classes or ["all", "disruptive"])
        return self


class ModelConfig(Section):
    kernel: Literal["matern12", "matern32", "matern52"] = "matern32"
    """Matérn 1/2, 3/2 or 5/2."""
    bounds: dict[str, tuple[float | None, float | None]] = {}
    """`[lower, upper]` per signal for `hierarchical`; `null` leaves a side open. Default: a signal
    that no shot has far below zero gets a floor."""
    derived: dict[str, Annotated[dict[str, float], Field(min_length=1)]] = {}
    """Signals that are a product of powers of others: `greenwald_fraction: {n_e: 1, ip: -1}`.
    The constant factor comes from the data."""
    borrow: bool = True
    """For `hierarchical`: let a class of up to ten disruptions take its operating points from a
    larger class whose shots are alike."""


class SampleConfig(Section):
    count: Count = 1000
    """Samples per class, or `balance` to top each class up to the size of the largest."""
    at: dict[str, float | tuple[float, float]] = {}
    """A flat-top level or `[least, most]` per signal, or the `length` in seconds: `{ip: 1.0e6}`."""
    format: Literal["cube", "table"] = "cube"
    """`table` also writes `samples.nc`, in disruption-py's long layout."""
    colouring: Colouring = "cross_covariance"
    """The post-processing with which `published` restores correlations."""
    keep_positive: bool = True
    """For `published`: mirror at zero the signals that no training shot has below zero."""


class EvaluateConfig(Section):
    metrics: Annotated[OneOrMore[MetricGroup], Field(min_length=1)] = list(get_args(MetricGroup))
    """The metrics to compute. The checks of whole shots always run."""
    compare: OneOrMore[Variant] = []
    """Methods, or post-processings of `published`, to set beside the samples."""
    reference: OneOrMore[str] = []
    """Shots in `data.path` that do not disrupt, to put the distances into context."""
    permutations: Annotated[int, Field(ge=100, le=10**6)] = 10_000
    """Of each MMD test."""
    samples: PositiveInt = 10_000
    """Use at most this many samples per class, and at most 20 million values."""
    folds: Annotated[int, Field(ge=2)] = 6
    """Most refits for the scores on unseen shots. Each leaves out another part of the class."""


def _check_predictor(name: str) -> str:
    if not re.fullmatch(r"xgboost|network|\w+(\.\w+)*:\w+", name):
        raise ValueError(f"'{name}' is not xgboost, network or module:name")
    return name


_Predictor = Annotated[str, AfterValidator(_check_predictor)]


class BenefitConfig(Section):
    methods: Annotated[OneOrMore[Generator], Field(min_length=1)] = [
        "hierarchical",
        "published",
        "jitter",
        "smote",
    ]
    """The augmentations to set against none."""
    predictors: Annotated[OneOrMore[_Predictor], Field(min_length=1)] = ["xgboost", "network"]
    """XGBoost on window statistics, a small convolutional network, or your own as `module:name`."""
    splits: Annotated[int, Field(ge=2, le=10_000)] = 20
    """Random splits of the shots into training and test."""
    training_shots: PositiveInt = 5
    """Per class. In a disruption task, quiet classes give half of their shots instead."""
    samples: Annotated[int, Field(ge=1, le=100_000)] = 200
    """Synthetic shots per class."""
    window_steps: Annotated[int, Field(ge=2, le=256)] = 8
    """Steps that a predictor sees at once."""
    horizon: PositiveFloat | None = None
    """Seconds before a disruption in which an alarm is right. Default: the median time from
    `data.onset`, else a fifth of the median disruptive shot."""
    least_warning: PositiveFloat | None = None
    """Seconds before a disruption by which an alarm must come. Default: 0.03, or a quarter of the
    horizon if that is less."""
    false_alarm_rate: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of healthy shots in which the threshold is to raise an alarm."""


class SimulateConfig(Section):
    kind: Literal["classes", "whole_discharges"] = "classes"
    """Three kinds of disruption on a flat-top, and quiet shots; or disruptive and quiet discharges
    from ramp-up to ramp-down."""
    shots: Annotated[int, Field(ge=1, le=999)] = 6
    """Shots per class that `augment simulate` makes."""


class AugmentConfig(Experiment):
    method: Method = "hierarchical"
    """`published` is the model of Rath et al. (2022)."""
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    sample: SampleConfig = SampleConfig()
    evaluate: EvaluateConfig = EvaluateConfig()
    benefit: BenefitConfig = BenefitConfig()
    simulate: SimulateConfig = SimulateConfig()
