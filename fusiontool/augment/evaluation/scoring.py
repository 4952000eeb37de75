"""The tasks of `augment evaluate`: each scores and draws one class."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation import report
from fusiontool.augment.evaluation.assess import Assessment, assess
from fusiontool.augment.evaluation.checks import check
from fusiontool.augment.evaluation.clustering import ClassMap, for_class_map
from fusiontool.augment.evaluation.comparison import Comparison
from fusiontool.augment.evaluation.distances import KernelPcaProjection
from fusiontool.augment.evaluation.holdout import cross_validate, realism_score
from fusiontool.augment.evaluation.scores import Score
from fusiontool.augment.files.model import read_model
from fusiontool.augment.files.netcdf import group_of
from fusiontool.augment.files.samples import read_samples
from fusiontool.augment.generators import Generators
from fusiontool.augment.models.constraints import find_bounds
from fusiontool.augment.models.drawing import Samples, draw_batches, join
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.recipes import MODEL, SAMPLES, shot_source
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.shot_class import ShotClass, shared_steps
from fusiontool.report.page import Picture
from fusiontool.runner import Task
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import create_hdf5, open_hdf5, reading
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress

MOST_VALUES = 20_000_000
SAMPLES_IF_BALANCED = 1000
SECONDS_PER_CLASS, SECONDS_PER_VALUE = 4, 2e-3


@dataclass(frozen=True)
class Scoring:
    """Scores the samples of one class, given its model and its `whole` shots.

    `steps` are those of its shared span that all other classes have too.
    """

    config: AugmentConfig
    fitted: FittedClass
    whole: ShotClass
    comparison: Comparison
    steps: np.ndarray
    reference: ShotClass | None

    @classmethod
    def of_each_class(cls, config: AugmentConfig) -> list[Scoring]:
        fitted, source = read_model(config.output / MODEL), shot_source(config)
        classes = [one.shots for one in fitted]
        # `published` stores only the span that its shots share, and no model their measurements.
        whole = source.load_as(classes)
        comparisons = [Comparison(shots) for shots in classes]
        names = config.evaluate.reference
        reference = _load_reference(source.select(names), classes) if names else None
        steps = shared_steps([comparison.shared for comparison in comparisons])
        by_class = zip(fitted, whole, comparisons, steps, strict=True)
        return [cls(config, *each, reference) for each in by_class]

    @property
    def task(self) -> Task:
        shots = self.fitted.shots
        seconds = SECONDS_PER_CLASS + SECONDS_PER_VALUE * shots.values[0].size
        name = f"Class '{shots.name}'"
        return Task(name, lambda draft: self.write(draft.path, draft.cpus), seconds)

    def read(self, part: Path) -> tuple[Assessment, list[Picture], dict[str, np.ndarray]]:
        """The scores, the figures, and a few of each set of samples for the map of all classes."""
        with open_hdf5(part) as file, reading(part):
            scores = json.loads(file["scores"][()], object_hook=Score.revive)
            figures = file["figures"].values()
            pictures = [Picture(each[()].tobytes(), each.attrs["caption"]) for each in figures]
            few = {name: series[()] for name, series in file["few"].items()}
        return Assessment(self.comparison.shared, **scores), pictures, few

    def write(self, part: Path, cpus: int) -> None:
        config, fitted, comparison = self.config, self.fitted, self.comparison
        own = fitted.variant(config.sample)
        embedding = KernelPcaProjection(comparison.real.shared, config.seed)
        with thread_pool(cpus) as pool, progress(f"Evaluating {self.whole.name}", 1) as advance:
            sets = _sample_sets(config, fitted, own, pool)
            series = {
                n: comparison.series(time, s.values, s.onsets) for n, (time, s) in sets.items()
            }
            stored, groups = sets[own][1], config.evaluate.metrics
            found = assess(comparison, series, self.reference, embedding, config, pool)
            drawing = (fitted, stored.values, comparison, groups, series, embedding)
            pictures = pool.submit(report.class_pictures, *drawing)
            found = self._with_whole_shots(found, own, stored, pool)
            drawn = pictures.result()
            advance(1)
        scores = {name: value for name, value in vars(found).items() if name != "shots"}
        with create_hdf5(part) as file:
            file["scores"] = json.dumps(scores, default=Score.as_stored)
            figures = file.create_group("figures", track_order=True)
            few = file.create_group("few", track_order=True)
            for index, picture in enumerate(drawn):
                figures[str(index)] = np.frombuffer(picture.content, "u1")
                figures[str(index)].attrs["caption"] = picture.description
            for name, each in series.items():
                few[name] = for_class_map(comparison.physical(each), self.steps)

    def _with_whole_shots(
        self, found: Assessment, own: str, stored: Samples, pool: Executor
    ) -> Assessment:
        """Add the checks of the `stored` samples, and the tests on left-out shots."""
        config, shots = self.config, self.whole
        bounds = find_bounds(shots, config.model.bounds)
        lenders = self.fitted.lenders
        lent = [each.shots for each in lenders]
        checks, concerns = check(shots, self.fitted.shots, stored, bounds, config.seed, lent)
        if "realism" in config.evaluate.metrics:
            checks = {"realism_auc": realism_score(shots, own, config, pool), **checks}
        is_wanted = "unseen" in config.evaluate.metrics
        unseen = cross_validate(shots, own, config, pool, lenders) if is_wanted else {}
        return replace(found, unseen=unseen, checks=checks, concerns=concerns)


def read_scores(
    scorings: Sequence[Scoring], parts: Sequence[Path]
) -> list[tuple[Assessment, list[Picture]]]:
    """Each class's scores and figures, with its scores on the map of all classes added."""
    assessments, pictures, few = zip(*map(Scoring.read, scorings, parts, strict=True), strict=True)
    config = scorings[0].config
    real = [for_class_map(s.comparison.physical(s.comparison.real), s.steps) for s in scorings]
    class_map = ClassMap(real, config.seed)
    for name in few[0] if "som" in config.evaluate.metrics else ():
        on_map = class_map.scores([sets[name] for sets in few])
        for assessment, scores in zip(assessments, on_map, strict=True):
            assessment.samples[name].update(scores)
    return list(zip(assessments, pictures, strict=True))


def _load_reference(source: ShotSource, classes: Sequence[ShotClass]) -> ShotClass:
    wanted = source.config.shots
    if both := [shot for shots in classes for shot in shots.shots if shot in wanted]:
        raise InputError(
            f"evaluate.reference lists training shots: {listing(both)}. Leave them out of "
            "data.classes, or list the training shots in data.shots."
        )
    return source.load_like(classes[0])


def _sample_sets(
    config: AugmentConfig, fitted: FittedClass, own: str, pool: Executor
) -> dict[str, tuple[np.ndarray, Samples]]:
    """The times and samples of `own` and of each variant to compare, all with the same seed."""
    shots, generators = fitted.shots, Generators(fitted.shots, config, pool)
    generators.fitted[config.method] = fitted
    names = dict.fromkeys([own, *(v for v in config.evaluate.compare if v != config.method)])
    room = max(MOST_VALUES // (shots.values[0].size * len(names)), 20)
    count = min(config.evaluate.samples, room)
    sets = {}
    if config.sample.count == "balance":
        # That may be too few to score. The stored samples are the first of those drawn here.
        count = min(count, SAMPLES_IF_BALANCED)
    else:
        count = min(count, config.sample.count)
        with open_hdf5(path := config.output / SAMPLES) as file, reading(path):
            sets[own] = shots.time, read_samples(group_of(file, shots.name), np.s_[:count])
    for name in (name for name in names if name not in sets):
        time, draw = generators(name)
        size = len(time) * len(shots.signals)
        sets[name] = time, join(draw_batches(draw, size, count, pool, config.seed, shots.name))
    return sets
