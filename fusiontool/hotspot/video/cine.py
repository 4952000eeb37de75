"""The clock of a Phantom camera's `.cine` file, which FFmpeg does not pass on."""

import struct
from pathlib import Path

import numpy as np

# In bytes: where the header says that the settings and the index of frames begin, and where in the
# settings their length and the frame rate are.
PLACES_AT, LENGTH_AT, RATE_AT = 28, 142, 768
BLOCK_HEADER, BLOCK_OF_TIMES = struct.Struct("<IH2x"), 1002


def cine_times(path: Path, frames: int) -> np.ndarray | None:
    """Seconds from the first frame, by the frames' stamps or else by the camera's rate.

    The stamps come first, since a file need not keep every frame.
    """
    with path.open("rb") as file:
        settings, end = struct.unpack_from("<II", file.read(64), PLACES_AT)
        file.seek(settings)
        content = file.read(end - settings)
    (place,), (rate,) = (
        struct.unpack_from("<H", content, LENGTH_AT),
        struct.unpack_from("<I", content, RATE_AT),
    )
    while place + BLOCK_HEADER.size + 8 * frames <= len(content):
        size, kind = BLOCK_HEADER.unpack_from(content, place)
        if kind == BLOCK_OF_TIMES:
            # Seconds, with 32 bits behind the point.
            stamps = np.frombuffer(content, "<i8", frames, place + BLOCK_HEADER.size)
            return (stamps - stamps[0]) / 2**32
        place += max(size, BLOCK_HEADER.size)
    return np.arange(frames) / rate if rate else None
