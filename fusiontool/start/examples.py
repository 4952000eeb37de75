"""Copy out the configs and job scripts that are installed with the package."""

from importlib.metadata import files
from pathlib import Path

from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.outputs import atomic
from fusiontool.runtime.result import Result

# Where pyproject.toml has them installed.
HOME = ("share", "fusiontool")


def examples(folder: Path = Path(), force: bool = False) -> Result:
    """Write `configs/` and `examples/` into `folder`, as they lie in a clone."""
    texts = {
        folder.joinpath(*path.parts[-2:]): path.read_text(encoding="utf-8")
        for path in files("fusiontool") or ()
        if path.parts[-4:-2] == HOME
    }
    changed = [
        str(target)
        for target, text in texts.items()
        if target.exists() and target.read_bytes() != text.encode()
    ]
    if changed and not force:
        raise InputError(
            f"You have changed {listing(changed, 5)}. Name another folder, or use --force."
        )
    for target, text in texts.items():
        with atomic(target) as draft:
            draft.write_text(text, encoding="utf-8")
    return Result(list(texts), {})
