"""Random streams that depend on what they are for, not on the order of work."""

import hashlib
import json

import numpy as np


def random_stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """Return the generator for one purpose, such as `(seed, "sample", class_name, batch)`."""
    digest = hashlib.sha256(json.dumps([seed, *purpose]).encode()).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest[:16])))
