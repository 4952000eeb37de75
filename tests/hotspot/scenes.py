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


def write_stack(path, frames, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", data=frames, **options)


def write_edicam(path, frames, stamps=None, **options):
    if stamps is None:
        stamps = 1538497174000000000 + 10_000_000 * np.arange(len(frames))
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("ROIP/ROIP1/ROIP1Data", data=frames.transpose(1, 2, 0), **options)
        file["ROIP/ROIP1/ROIP1W7XTime"] = np.asarray(stamps, "u8")
