"""Record how an output was made, and tell whether it is still current."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py

from fusiontool import __version__
from fusiontool.runtime.config import Experiment
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import Sink, open_hdf5
from fusiontool.runtime.inputs import fingerprint
from fusiontool.runtime.outputs import atomic, together, write_json

FORMAT_VERSION = 4
# Among the settings. A command raises its revision when it gives other results than before.
REVISION = "revision"


@dataclass(frozen=True)
class Provenance:
    """What an output was made from. Only `settings` and `inputs` decide if it is current.

    `customised` names the settings that differ from their defaults.
    """

    command: str
    settings: dict[str, Any]
    inputs: list[dict[str, str]]
    config: dict[str, Any]
    seed: int
    summary: dict[str, Any] = field(default_factory=dict)
    customised: list[str] = field(default_factory=list)
    format_version: int = FORMAT_VERSION
    package_version: str = __version__

    @classmethod
    def of(
        cls,
        command: str,
        config: Experiment,
        keys: Iterable[str],
        files: Iterable[Path] = (),
        upstream: Mapping[str, Provenance] | None = None,
        revision: int = 0,
    ) -> Provenance:
        """Describe a run of `command` that reads the dotted `keys`, `files` and `upstream`.

        Files count by name and content, not by place, so a run folder can be moved. The command
        redoes an output of another `revision`, but later stages accept it.
        """
        values = _flatten(config.model_dump())
        prefixes = tuple(f"{key}." for key in keys)
        settings = {key: value for key, value in values.items() if f"{key}.".startswith(prefixes)}
        # Lists of files are compared as inputs, whichever folder or glob named them.
        settings = {key: value for key, value in settings.items() if not _is_file_list(value)}
        settings |= {REVISION: revision} if revision else {}
        inputs = [{"name": path.name, "fingerprint": fingerprint(path)} for path in files]
        inputs += [
            {"name": name, "fingerprint": up.digest} for name, up in (upstream or {}).items()
        ]
        return cls(
            command=command,
            settings=json.loads(json.dumps(settings, default=lambda _: "<file>")),
            inputs=inputs,
            config=config.model_dump(mode="json"),
            seed=config.seed,
            customised=[key for key in customised_keys(config) if key in settings],
        )

    @property
    def digest(self) -> str:
        """The fingerprint by which later stages refer to this output."""
        text = json.dumps([self.command, self.settings, self.inputs], sort_keys=True)
        return "made-from:" + hashlib.sha256(text.encode()).hexdigest()

    def changes_since(self, stored: Provenance) -> list[str]:
        """Name the settings and inputs that differ from those of a stored output."""
        keys = [key for key, old in stored.settings.items() if self.settings.get(key) != old]
        keys = [key for key in keys if key != REVISION]
        # A key that an earlier release did not have was at its default there.
        keys += [key for key in self.customised if key not in stored.settings]
        files = [item["name"] for item in self.inputs if item not in stored.inputs]
        files += [item["name"] for item in stored.inputs if item not in self.inputs]
        return list(dict.fromkeys(keys + files))

    def with_summary(self, summary: dict[str, Any]) -> Provenance:
        return replace(self, summary=summary)

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def customised_keys(config: Experiment) -> list[str]:
    return list(_flatten(config.model_dump(exclude_defaults=True)))


def _is_file_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, Path) for item in value)


def _flatten(section: dict[str, Any], prefix: str = "", depth: int = 2) -> dict[str, Any]:
    # Deeper mappings hold the user's own names, such as classes, and count as one value.
    flat: dict[str, Any] = {}
    for key, value in section.items():
        if isinstance(value, dict) and depth > 1:
            flat |= _flatten(value, f"{prefix}{key}.", depth - 1)
        else:
            flat[prefix + key] = value
    return flat


def read_provenance(path: Path) -> Provenance | None:
    """Read the record of an HDF5 output or a JSON record; None if there is no readable one."""
    try:
        if path.suffix == ".json":
            record = json.loads(path.read_bytes())
        else:
            with open_hdf5(path) as file:
                record = json.loads(file.attrs["provenance"])
        version = record["format_version"]
    except InputError, OSError, KeyError, TypeError, ValueError:
        return None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade fusiontool to use it.")
    return Provenance(**record)


def current(wanted: Provenance, path: Path, *companions: Path) -> Provenance | None:
    """Return the record at `path` if it matches `wanted` and its companion files exist."""
    stored = read_provenance(path)
    if stored is None or stored.command != wanted.command or wanted.changes_since(stored):
        return None
    if stored.settings.get(REVISION) != wanted.settings.get(REVISION):
        return None
    return stored if all(companion.exists() for companion in companions) else None


def require_current(wanted: Provenance, path: Path) -> Provenance:
    """Return an upstream output's record, or refuse and name the command to run."""
    stored = read_provenance(path)
    remedy = f"Run `fusiontool {wanted.command}` with this config first."
    if stored is None or stored.command != wanted.command:
        raise InputError(f"{path} is {'unreadable' if path.exists() else 'missing'}. {remedy}")
    if changes := wanted.changes_since(stored):
        raise InputError(f"{path} was made before {listing(changes)} changed. {remedy}")
    return stored


@contextmanager
def create_hdf5(target: Path) -> Iterator[h5py.File]:
    """Create an HDF5 output that appears when the block ends. Call `stamp` on it."""
    with (
        atomic(target) as draft,
        Sink(draft, "w+") as sink,
        h5py.File(sink, "w", track_order=True) as file,
    ):
        yield file


def stamp(file: h5py.File, record: Provenance) -> None:
    file.attrs["format_version"] = record.format_version
    file.attrs["package_version"] = record.package_version
    file.attrs["seed"] = record.seed
    file.attrs["provenance"] = record.to_json()


@contextmanager
def recorded(path: Path, record: Provenance, outdated: Iterable[Path] = ()) -> Iterator[None]:
    """Keep a JSON record for files that cannot hold one. They appear together, the record last."""
    with together([path, *outdated]):
        yield
        write_json(path, asdict(record))
