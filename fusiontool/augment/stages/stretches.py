"""Cut each class's samples into stretches that other jobs can draw."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.models.drawing import Samples, batch_size, draw_batches
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.provenance import create_hdf5
from fusiontool.runtime.tasks import Task

STRETCHES_PER_CLASS = 64
VALUES_PER_SECOND = 2e7


@dataclass(frozen=True)
class Stretch:
    """The samples `numbers` of a class, which a task may have left in `part`."""

    config: AugmentConfig
    fitted: FittedClass
    numbers: range
    part: Path

    @classmethod
    def cut(
        cls, config: AugmentConfig, fitted: FittedClass, count: int, stem: Path
    ) -> list[Stretch]:
        size = batch_size(fitted.shots.values[0].size)
        size *= -(-count // (size * STRETCHES_PER_CLASS)) or 1
        return [
            cls(config, fitted, range(count)[start : start + size], Path(f"{stem}-{start}.h5"))
            for start in range(0, count, size)
        ]

    @property
    def task(self) -> Task:
        shots = self.fitted.shots
        seconds = len(self.numbers) * shots.values[0].size / VALUES_PER_SECOND
        name = f"Samples {self.numbers.start} to {self.numbers.stop - 1} of '{shots.name}'"
        return Task(name, self._write, self.part.exists, seconds)

    def batches(self, pool: Executor) -> Iterator[Samples]:
        if not self.part.exists():
            yield from self._draw(pool)
            return
        with open_hdf5(self.part) as file, reading(self.part):
            for group in file.values():
                yield Samples(*(group[name][()] for name in Samples._fields))

    def _draw(self, pool: Executor) -> Iterator[Samples]:
        shots, numbers = self.fitted.shots, self.numbers
        draw, size = self.fitted.sampler(self.config.sample), shots.values[0].size
        return draw_batches(
            draw, size, numbers.stop, pool, self.config.seed, shots.name, numbers.start
        )

    def _write(self, cpus: int) -> None:
        with create_hdf5(self.part) as file, thread_pool(cpus) as pool:
            for index, batch in enumerate(self._draw(pool)):
                file.create_group(str(index)).update(batch._asdict())
