"""The record of how outputs were made, and the copy of it with which they are stamped."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fusiontool import FORMAT_VERSION, __version__
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.hdf5 import create_hdf5, open_hdf5
from fusiontool.runtime.outputs import write_json

FOLDER_STAMP = "provenance.json"
STAMPED_SUFFIXES = (".h5", ".nc")


@dataclass(frozen=True)
class Record:
    """One run of a recipe.

    `inputs` hold each file's `name` and `fingerprint`, so that a project can be moved. `content`
    is a digest of the first output's bytes and origin, and `upstream` holds that of each output
    that was read. `outputs` has the checksum of each file that was written.
    """

    command: str
    revision: int
    settings: dict[str, Any]
    inputs: list[dict[str, str]]
    upstream: dict[str, str]
    content: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    format_version: int = FORMAT_VERSION
    package_version: str = __version__

    @property
    def origin(self) -> str:
        """A digest of all that the outputs were made from."""
        return short_name(self.settings, self.inputs, self.upstream)

    def write(self, path: Path) -> None:
        """Write the record as a JSON file, or stamp the HDF5 file at `path` with it."""
        if path.suffix not in STAMPED_SUFFIXES:
            write_json(path, asdict(self))
            return
        with create_hdf5(path, "r+") as file:
            for name in ("format_version", "package_version", "seed"):
                file.attrs[name] = getattr(self, name)
            file.attrs["provenance"] = json.dumps(asdict(self))


def read_fields(path: Path) -> dict[str, Any]:
    """Return the fields of the record in a file or folder, or none if it has no readable one."""
    try:
        if path.suffix in STAMPED_SUFFIXES and not path.is_dir():
            with open_hdf5(path) as file:
                fields = json.loads(file.attrs["provenance"])
        else:
            fields = json.loads((path / FOLDER_STAMP if path.is_dir() else path).read_bytes())
        is_later = fields["format_version"] > FORMAT_VERSION
    except InputError, OSError, KeyError, TypeError, ValueError:
        return {}
    if is_later:
        raise InputError(
            f"{path} has format version {fields['format_version']}. Upgrade fusiontool to use it."
        )
    return fields
