"""Where ResNet50's ImageNet weights are: in a file, in the cache or on Hugging Face."""

import os
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from fusiontool.runtime.errors import InputError

# torchvision's first ImageNet weights. Later ones lose more accuracy in bfloat16.
REPOSITORY, FILE_NAME = "timm/resnet50.tv_in1k", "model.safetensors"
SECONDS_TO_ANSWER = 5


def locate_weights(configured: Path | None) -> Path:
    """Return the configured file, or else the hub's, which is downloaded only once."""
    if configured is not None:
        if not configured.is_file():
            raise InputError(f"train.weights: no file found at {configured}.")
        return configured
    if cached := cached_weights():
        return cached
    if not _hub_answers():
        raise _unavailable("no answer from Hugging Face")
    return download_weights()


def cached_weights() -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, FILE_NAME)
    return Path(cached) if isinstance(cached, str) else None


def download_weights() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, FILE_NAME))
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        raise _unavailable(type(error).__name__) from error


def _hub_answers() -> bool:
    """Whether the hub replies soon. Behind a silent firewall its own retries would take minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    seconds, answered = float(os.environ.get("HF_HUB_ETAG_TIMEOUT", SECONDS_TO_ANSWER)), Event()

    def ask() -> None:
        with suppress(Exception):
            get_hf_file_metadata(hf_hub_url(REPOSITORY, FILE_NAME), timeout=seconds)
            answered.set()

    (asking := Thread(target=ask, daemon=True)).start()
    asking.join(seconds)
    return answered.is_set()


def _unavailable(reason: str) -> InputError:
    return InputError(
        f"Cannot download the ResNet50 weights ({reason}). Run `fusiontool hotspot fetch` on a "
        "node that has a network and shares this one's HF_HOME, or set train.weights to that file."
    )
