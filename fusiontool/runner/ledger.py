"""Look up what was written under `output`, and tell whether it is still current."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fusiontool import FORMAT_VERSION, migrations
from fusiontool.runner.recipe import PRIVATE, Recipe
from fusiontool.runner.records import FOLDER_STAMP, STAMPED_SUFFIXES, Record, read_fields
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.fingerprints import checksum, fingerprint, has_checksum
from fusiontool.runtime.outputs import atomic

RECORD_SUFFIX = ".record"


def record_path(recipe: Recipe) -> Path:
    name = recipe.name.removeprefix(f"{PRIVATE}/")
    return recipe.config.output / PRIVATE / f"{name}{RECORD_SUFFIX}"


def stamp_name(recipe: Recipe) -> str:
    """The file with the stamp of those outputs that cannot hold one, such as tables."""
    return f"{recipe.command.split()[-1]}.provenance.json"


def wanted(recipe: Recipe) -> Record:
    """Return the record that a run would begin now. Refuses if an upstream output is stale."""
    known = {each["fingerprint"] for each in read_fields(record_path(recipe)).get("inputs", ())}
    inputs = [{"name": path.name, "fingerprint": fingerprint(path, known)} for path in recipe.files]
    upstream = {each.name: require(each).content for each in recipe.upstream}
    return Record(recipe.command, recipe.revision, recipe.settings(), inputs, upstream)


def stored(recipe: Recipe) -> Record | None:
    """Return the record of the recipe's last run, whatever its settings were.

    If there is none, or the first output is from another run, the outputs were copied here. They
    are then known by their stamps.
    """
    record = _parse(read_fields(record_path(recipe)))
    if recipe.is_private or (record and is_intact(recipe, record, recipe.name)):
        return record
    names = recipe.outputs[:1] if record else [*recipe.outputs, stamp_name(recipe)]
    names = [name for name in names if name.endswith((*STAMPED_SUFFIXES, "/", FOLDER_STAMP))]
    stamp = next(filter(None, (_stamp(recipe, Path(name)) for name in names)), None)
    if not stamp or (record and stamp.content == record.content):
        return record
    if stamp.format_version == FORMAT_VERSION:
        with atomic(record_path(recipe)) as draft:
            stamp.write(draft)
    return stamp


def current(recipe: Recipe) -> Record | None:
    """Return the stored record if running the recipe again would change nothing."""
    record = stored(recipe)
    if record and record.revision == recipe.revision and is_intact(recipe, record):
        # What cannot be read is for the run to report.
        with suppress(InputError):
            return record if record.origin == wanted(recipe).origin else None
    return None


def require(recipe: Recipe) -> Record:
    """Return the record of an output that is to be read, or refuse and name the command to run."""
    record = stored(recipe)
    if record and recipe.may_be_edited and read_fields(recipe.path):
        record = replace(record, content=checksum(recipe.path).split()[0])
    elif record and not is_intact(recipe, record, recipe.name):
        record = None
    if not recipe.path.exists():
        problem = "is missing"
    elif record is None:
        problem = "is damaged, or not as fusiontool wrote it"
    elif changes := _changes(recipe, record):
        problem = f"was made before {listing(changes)} changed"
    else:
        return record
    remedy = f"Run `fusiontool {recipe.command}` with this config first."
    raise InputError(f"{recipe.path} {problem}. {remedy}")


def is_intact(recipe: Recipe, record: Record, only: str = "") -> bool:
    """Whether the record's files, or the `only` file or folder, are as they were written."""
    files = [item for item in record.outputs.items() if Path(item[0]).is_relative_to(only)]
    return bool(files) and all(has_checksum(recipe.config.output / n, sum_) for n, sum_ in files)


def writer_of(path: Path, folder: Path) -> str | None:
    """The command whose record says that it wrote this very file into `folder`."""
    for each in (folder / PRIVATE).glob(f"*{RECORD_SUFFIX}"):
        record = _parse(read_fields(each))
        if record and has_checksum(path, record.outputs.get(path.name, "")):
            return record.command
    return None


def _changes(recipe: Recipe, old: Record) -> list[str]:
    """Name the keys, inputs and upstream outputs that differ from a stored record's."""
    new = wanted(recipe)
    # A key that a record lacks had its default.
    settings = recipe.settings(recipe.config.with_defaults()) | old.settings
    names = [key for key, value in settings.items() if new.settings.get(key) != value]
    now, before = ([(each["name"], each["fingerprint"]) for each in r.inputs] for r in (new, old))
    swapped = [file for file, other in zip(now, before, strict=False) if file != other]
    names += [name for name, _ in sorted(set(now) ^ set(before)) or swapped]
    names += [name for name, content in new.upstream.items() if old.upstream.get(name) != content]
    return list(dict.fromkeys(names))


def _stamp(recipe: Recipe, place: Path) -> Record | None:
    folder = recipe.config.output
    fields = read_fields(path := folder / place)
    if not str(fields.get("command")).startswith(recipe.command):
        return None
    record = _parse(migrations.record(fields, path, folder, recipe.settings(), recipe.files))
    # A copy under another name, such as a backup, is the user's.
    if record is None or not any(Path(name).is_relative_to(place) for name in record.outputs):
        return None
    # A stamp cannot hold the checksums of the files that bear it.
    unknown = (name for name, known in record.outputs.items() if not known)
    bearers = [name for name in unknown if read_fields(folder / name) == fields]
    return replace(record, outputs=record.outputs | {n: checksum(folder / n) for n in bearers})


def _parse(fields: dict) -> Record | None:
    with suppress(TypeError):
        record = Record(**fields)
        if not any(Path(name).anchor or ".." in Path(name).parts for name in record.outputs):
            return record
    return None
