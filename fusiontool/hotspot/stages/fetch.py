"""`hotspot fetch`: download the weights where there is a network."""

from fusiontool.hotspot.learning.hub import cached_weights, download_weights
from fusiontool.runtime.result import Result


def fetch() -> Result:
    """Put ResNet50's weights into Hugging Face's cache, which `HF_HOME` can move."""
    cached = cached_weights()
    return Result([cached or download_weights()], {}, skipped=cached is not None)
