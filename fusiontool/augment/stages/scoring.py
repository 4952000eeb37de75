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
from fusiontool.augment.evaluation.clustering import ClassMap, for_class_map
from fusiontool.augment.evaluation.distances import Embedding
from fusiontool.augment.evaluation.holdout import cross_validate
from fusiontool.augment.evaluation.scores import Score
from fusiontool.augment.files.model import read_model
from fusiontool.augment.files.samples import read_samples
from fusiontool.augment.models.drawing import Samples, draw_batches, join
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.generators import Generators
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.shot_class import ShotClass, shared_steps
from fusiontool.augment.stages.layout import Layout
from fusiontool.report.page import Picture
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import create_hdf5
from fusiontool.runtime.tasks import Task

MOST_VALUES = 20_000_000
SAMPLES_IF_BALANCED = 1000
SECONDS_PER_CLASS, SECONDS_PER_VALUE = 4, 2e-3


@dataclass(frozen=True)
class Scoring:
    """A class, the `steps` that it shares with all others, and the `part` for its scores."""

    config: AugmentConfig
    fitted: FittedClass
    steps: np.ndarray
    reference: ShotClass | None
    part: Path

    @classmethod
    def of_each_class(cls, layout: Layout, folder: Path) -> list["Scoring"]:
        config, fitted = layout.config, read_model(layout.model)
        if "unseen" in config.evaluate.metrics:
            # Each fold finds its outliers anew, in the measurements.
            measured = layout.source.load(ragged=config.method != "published")
            cleaners = {shots.name: shots.clean_among for shots, _ in measured}
            fitted = [
                one._replace(shots=replace(one.shots, clean_among=cleaners[one.shots.name]))
                for one in fitted
            ]
        classes = [one.shots for one in fitted]
        reference = _load_reference(layout.reference, classes) if layout.reference else None
        steps = shared_steps([shots.shared() for shots in classes])
        return [
            cls(config, one, steps[index], reference, folder / f"{index}.h5")
            for index, one in enumerate(fitted)
        ]

    @property
    def task(self) -> Task:
        shots = self.fitted.shots
        seconds = SECONDS_PER_CLASS + SECONDS_PER_VALUE * shots.values[0].size
        return Task(f"Class '{shots.name}'", self._write, self.part.exists, seconds)

    def read(self) -> tuple[Assessment, list[Picture], dict[str, np.ndarray]]:
        """The scores, the figures, and a few of each set of samples for the map of all classes."""
        with open_hdf5(self.part) as file, reading(self.part):
            scores = json.loads(file["scores"][()], object_hook=Score.revive)
            pictures = [
                Picture(p[()].tobytes(), p.attrs["caption"]) for p in file["figures"].values()
            ]
            few = {name: series[()] for name, series in file["few"].items()}
        return Assessment(self.fitted.shots.shared(), **scores), pictures, few

    def _write(self, cpus: int) -> None:
        config, fitted, shots = self.config, self.fitted, self.fitted.shots.shared()
        own = config.sample.colouring if config.method == "published" else config.method
        embedding = Embedding.of(shots, config.seed)
        with thread_pool(cpus) as pool, progress(f"Evaluating {shots.name}", 1) as advance:
            whole = _sample_sets(config, fitted, own, pool)
            samples = {name: _cut(*pair, shots) for name, pair in whole.items()}
            found = assess(shots, samples, self.reference, embedding, config, pool)
            values = {name: each.values for name, each in samples.items()}
            drawing = (fitted, whole[own][1].values, found, values, embedding)
            pictures = pool.submit(report.class_pictures, *drawing)
            if "unseen" in config.evaluate.metrics:
                found.unseen.update(cross_validate(fitted.shots, own, config, pool))
            drawn = pictures.result()
            advance(1)
        scores = {name: value for name, value in vars(found).items() if name != "shots"}
        with create_hdf5(self.part) as file:
            file["scores"] = json.dumps(scores, default=Score.as_stored)
            figures, few = (
                file.create_group(name, track_order=True) for name in ("figures", "few")
            )
            for index, picture in enumerate(drawn):
                figure = figures.create_dataset(
                    str(index), data=np.frombuffer(picture.content, "u1")
                )
                figure.attrs["caption"] = picture.description
            few.update({name: for_class_map(series, self.steps) for name, series in values.items()})


def gather(scorings: Sequence[Scoring]) -> list[tuple[Assessment, list[Picture]]]:
    """Each class's scores and figures, with its scores on the map of all classes added."""
    assessments, pictures, few = zip(*(scoring.read() for scoring in scorings), strict=True)
    config = scorings[0].config
    real = [
        for_class_map(a.shots.values, s.steps) for a, s in zip(assessments, scorings, strict=True)
    ]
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
    count = min(
        config.evaluate.samples, max(MOST_VALUES // (shots.values[0].size * len(names)), 20)
    )
    sets = {}
    if config.sample.count == "balance":
        # That may be too few to score. The stored samples are the first of those drawn here.
        count = min(count, SAMPLES_IF_BALANCED)
    else:
        count = min(count, config.sample.count)
        with open_hdf5(path := Layout(config).samples) as file, reading(path):
            sets[own] = shots.time, read_samples(file[shots.name], np.s_[:count])
    for name in (name for name in names if name not in sets):
        time, draw = generators(name)
        size = len(time) * len(shots.signals)
        sets[name] = time, join(draw_batches(draw, size, count, pool, config.seed, shots.name))
    return sets


def _cut(time: np.ndarray, samples: Samples, shots: ShotClass) -> Samples:
    first = int(np.searchsorted(time, shots.time[0]))
    values = samples.values[:, first : first + len(shots.time)]
    return Samples(values, samples.starts - first, samples.onsets - first)
