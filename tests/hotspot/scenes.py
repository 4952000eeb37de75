"""Plain test scenes, drawn without the package's simulator."""

import cv2
import h5py
import numpy as np

ROWS, COLUMNS = 360, 500


def wall(frames, level=600.0, noise=28.0, stripes=18.0, seed=0):
    """A vignetted, striped and noisy background as float frames."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((ROWS, COLUMNS))
    inside = np.hypot(y - ROWS / 2, x - COLUMNS / 2) < 0.52 * COLUMNS
    still = level * np.where(inside, 1.0, 0.5) + stripes * rng.normal(size=COLUMNS)
    return still.astype("f4") + noise * rng.standard_normal((frames, ROWS, COLUMNS), dtype="f4")


def glow(draw, peak, blur=1.0):
    image = np.zeros((ROWS, COLUMNS), "f4")
    draw(image)
    image = cv2.GaussianBlur(image, (0, 0), blur)
    return peak * image / image.max()


def spot(x, y, peak=2500, size=(32, 20)):
    return glow(lambda image: cv2.ellipse(image, (x, y), size, 0, 0, 360, 1, -1), peak, 2)


def arc(peak=2500):
    """300 px across, from x = 100 to 400."""
    return glow(
        lambda image: cv2.ellipse(image, (250, 300), (150, 90), 0, 180, 360, 1, 12), peak, 3
    )


def line(start, end, peak=1500):
    return glow(lambda image: cv2.line(image, start, end, 1, 2), peak)


def counts(frames, bits=12):
    return np.clip(np.rint(frames), 0, 2**bits - 1).astype("u1" if bits == 8 else "u2")


TILED_SHAPE, TILED_NOISE = (128, 160), 4.0


def tiled_wall(frames, seed=0, added=lambda frame: 0, disturbed=False):
    """Tiles that differ by 50 times the noise, with a glow at (110, 90), in 12 bits.

    `added` gives a frame's further light. A `disturbed` camera shakes, and sees ELMs and speckle,
    and its gain steps after 60% of the frames.
    """
    tiles = np.random.default_rng(7).uniform(300, 900, (8, 10)).astype("f4")
    still = cv2.GaussianBlur(np.kron(tiles, np.ones((16, 16), "f4")), (0, 0), 1)
    still += blob(110, 90, 1500, 9)
    rng, video = np.random.default_rng(seed), []
    for frame in range(frames):
        scene = still * (1.5 if disturbed and frame % 37 > 34 else 1) + added(frame)
        if disturbed:
            move = np.column_stack([np.eye(2), rng.uniform(-2, 2, 2) * (frame % 50 > 25)])
            scene = cv2.warpAffine(scene, move, scene.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            scene *= 1.2 if frame > 0.6 * frames else 1
            y, x = rng.integers(TILED_SHAPE)
            scene[y : y + 2, x : x + 3] += 1000
        video.append(counts(scene + TILED_NOISE * rng.standard_normal(TILED_SHAPE, "f4")))
    return np.array(video)


def blob(x, y, peak, deviation=3):
    rows, columns = np.indices(TILED_SHAPE, "f4")
    return peak * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * deviation**2))


def write_stack(path, frames, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", data=frames, **options)


def write_edicam(path, frames, stamps=None, **options):
    if stamps is None:
        stamps = 1538497174000000000 + 10_000_000 * np.arange(len(frames))
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("ROIP/ROIP1/ROIP1Data", data=frames.transpose(1, 2, 0), **options)
        file["ROIP/ROIP1/ROIP1W7XTime"] = np.asarray(stamps, "u8")


LABEL_COLUMNS = ["video", "frame", "track", "x0", "y0", "x1", "y1", "label"]


def timed_scene(name, light_seed, seed, frames=50):
    """Twelve spots of one shape. Reflections follow the light and hot spots do not. One streak."""
    rng = np.random.default_rng(100 + seed)
    light = 1 + 0.06 * np.random.default_rng(light_seed).normal(size=frames)
    video, rows = wall(frames, level=300, seed=seed) + 300 * light[:, None, None].astype("f4"), []
    for track, (row, column) in enumerate(np.ndindex(3, 4)):
        x, y, start = 110 + 95 * column, 70 + 90 * row, rng.integers(0, 15)
        is_hot = track % 4 == seed % 4
        curve = 0.8 + 0.008 * np.arange(frames) if is_hot else light
        area = np.s_[y - 30 : y + 30, x - 30 : x + 30]
        image = spot(x, y, rng.uniform(1200, 2400), (14, 11))[area]
        video[start:, *area] += curve[start:, None, None] * image
        label = "hot_spot" if is_hot else "no_hot_spot"
        rows += [
            (name, k, track, x - 15, y - 12, x + 15, y + 12, label) for k in range(start, frames)
        ]
    for step, frame in enumerate(rng.integers(5, 35) + np.arange(10)):
        x = 120 + 25 * step
        video[frame] += line((x, 310), (x + 22, 310))
        rows.append((name, frame, 12, x - 2, 307, x + 25, 314, "anomaly"))
    return counts(video), rows
