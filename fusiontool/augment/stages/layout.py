"""Where each augment output lies, and what it is made from."""

from functools import cached_property

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.shots.load import ShotSource
from fusiontool.runtime.provenance import Provenance, require_current

FIT_KEYS = ("method", "model", "data")


class Layout:
    """A config's output paths, and the records that current outputs would carry."""

    def __init__(self, config: AugmentConfig) -> None:
        self.config = config
        self.model = config.output / "model.h5"
        self.samples = config.output / "samples.h5"
        self.sample_table = config.output / "samples.nc"
        self.metrics = config.output / "metrics.json"
        self.metrics_table = config.output / "metrics.csv"
        self.report = config.output / "report.html"
        self.evaluation_record = config.output / "evaluate.provenance.json"
        self.benefit_table = config.output / "benefit.csv"
        self.simulated = config.output / "simulated" / "shots.h5"

    @cached_property
    def source(self) -> ShotSource:
        return ShotSource.find(
            self.config.data,
            [self.model, self.samples, self.sample_table, self.metrics_table, self.benefit_table],
        )

    @cached_property
    def reference(self) -> ShotSource | None:
        shots = self.config.evaluate.reference
        return self.source.select(shots) if shots else None

    @cached_property
    def fit_record(self) -> Provenance:
        return Provenance.of("augment fit", self.config, FIT_KEYS, self.source.inputs, revision=1)

    @cached_property
    def sample_record(self) -> Provenance:
        model = {self.model.name: require_current(self.fit_record, self.model)}
        return Provenance.of(
            "augment sample", self.config, ("seed", "sample"), upstream=model, revision=1
        )
