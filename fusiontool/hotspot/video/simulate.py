"""Film a simulated scene with an EDICAM-like sensor, and label what can be seen."""

from collections.abc import Iterable, Iterator, Sequence

import h5py
import numpy as np

from fusiontool.hotspot.video.scene import DARK_LEVEL, Event, SimulatedView
from fusiontool.runtime.jit import compiled

FULL_SCALE = 4095
READ_NOISE = 28.0
# Variance that each count of light adds.
SHOT_NOISE = 0.7
VISIBLE_FROM_DEVIATIONS = 5
FAULTY_FRAME_RATE = 0.006
FRAME_RATE, FRAME_NANOSECONDS = 100, 10_000_000
FIRST_STAMP = 1_893_456_000_000_000_000

LabelRow = tuple[int, int, int, int, int, int, str]


class Camera:
    """A simulated camera that stands still and keeps its gain."""

    speckles_per_pixel = 4e-6

    def record(self, frame: int, scene: np.ndarray, dark: np.ndarray) -> np.ndarray:
        """Return noise-free counts for a `scene`, which includes the sensor's `dark` level."""
        return scene


def film(
    rng: np.random.Generator,
    view: SimulatedView,
    events: Sequence[Event],
    light: np.ndarray,
    camera: Camera,
) -> Iterator[np.ndarray]:
    """Yield 12-bit frames with noise, speckles and now and then a faulty, bright frame."""
    shape = view.dark.shape
    for index, level in enumerate(light):
        scene = view.dark + np.float32(level) * view.wall
        for event in events:
            if event.peaks[index] >= 1:
                area, image = event.sprite_at(index).within(shape)
                scene[area] += np.float32(event.peaks[index]) * image
        scene = camera.record(index, scene, view.dark)
        for _ in range(rng.poisson(camera.speckles_per_pixel * scene.size)):
            y, x, rows, columns = rng.integers([0, 0, 1, 1], [*shape, 4, 4])
            scene[y : y + rows, x : x + columns] += rng.uniform(500, 3500)
        if rng.random() < FAULTY_FRAME_RATE:
            scene += rng.uniform(1000, 3800)
        yield _expose(rng, scene)


@compiled
def _expose(rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    frame = np.empty(scene.shape, np.uint16)
    for y in range(scene.shape[0]):
        for x in range(scene.shape[1]):
            counts = scene[y, x] + _noise(scene[y, x]) * rng.standard_normal()
            frame[y, x] = min(max(counts + 0.5, 0), FULL_SCALE)
    return frame


@compiled
def _noise(counts: float) -> float:
    return np.sqrt(READ_NOISE**2 + SHOT_NOISE * max(counts - DARK_LEVEL, 0))


def label_rows(
    view: SimulatedView, events: Sequence[Event], light: np.ndarray
) -> Iterator[LabelRow]:
    """Yield (frame, track, x0, y0, x1, y1, label) wherever an event is 5σ above the noise."""
    for track, event in enumerate(events):
        sprite, box = None, None
        for frame in np.flatnonzero(event.peaks >= READ_NOISE).tolist():
            if (now := event.sprite_at(frame)) is not sprite:
                sprite, box = now, now.box(view.dark.shape)
            if box is not None:
                wall = light[frame] * view.wall[(box[1] + box[3]) // 2, (box[0] + box[2]) // 2]
                if event.peaks[frame] >= VISIBLE_FROM_DEVIATIONS * _noise(DARK_LEVEL + wall):
                    yield frame, track, *box, event.label


def write_edicam(
    file: h5py.File, frames: Iterable[np.ndarray], shape: tuple[int, int, int]
) -> None:
    """Write frames in EDICAM's layout, `shape` being (rows, columns, frames), at 100 frames/s."""
    group = file.create_group("ROIP/ROIP1")
    data = group.create_dataset("ROIP1Data", shape, np.uint16, chunks=(*shape[:2], 1))
    for index, frame in enumerate(frames):
        data.id.write_direct_chunk((0, 0, index), frame)
    elapsed = FRAME_NANOSECONDS * np.arange(shape[2], dtype=np.uint64)
    group["ROIP1W7XTime"], group["ROIP1ETU"] = FIRST_STAMP + elapsed, elapsed // 100
    file["Settings/ROIP/ROIP1/X Start"] = file["Settings/ROIP/ROIP1/Y Start"] = [0]
    file.attrs["source"] = "simulated"
