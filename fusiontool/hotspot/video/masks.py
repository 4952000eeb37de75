"""Read an image that marks some of a camera's pixels."""

from pathlib import Path

import cv2
import numpy as np

from fusiontool.runtime.errors import InputError


def read_mask(key: str, path: Path, shape: tuple[int, int], offset: tuple[int, int]) -> np.ndarray:
    """Whether each pixel of the frames is not black in an image of their or the sensor's size."""
    image, (left, top) = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH), offset
    if image is None:
        raise InputError(f"{key}: {path} is not an image, such as a PNG.")
    is_of_sensor = any(offset) and image.shape != shape
    part = image[top : top + shape[0], left : left + shape[1]] if is_of_sensor else image
    if part.shape != shape:
        raise InputError(
            f"{key}: {path} has {image.shape[1]} x {image.shape[0]} pixels, "
            f"but the frames have {shape[1]} x {shape[0]}, at ({left}, {top}) on the sensor."
        )
    return part != 0
