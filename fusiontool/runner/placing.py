"""Put finished drafts in their places, without losing a file that fusiontool did not write."""

import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import fusiontool.runner.ledger as ledger
from fusiontool.runner.lock import locked
from fusiontool.runner.recipe import PRIVATE, Recipe
from fusiontool.runner.records import FOLDER_STAMP, STAMPED_SUFFIXES, Record
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.fingerprints import EDITED, checksum, has_checksum, short_name
from fusiontool.runtime.outputs import atomic, make_folder, refuse_to_overwrite
from fusiontool.runtime.progress import log


def check_places(recipe: Recipe, force: bool, names: Collection[str] = ()) -> dict[str, str]:
    """Refuse if what is not the recipe's own lies where its outputs, or these `names`, would go.

    `force` lets a single file be replaced, but no folder and no input. Returns the checksums of
    the files that the recipe wrote last time.
    """
    folder, record = recipe.config.output, ledger.stored(recipe)
    own, names = record.outputs if record else {}, names or _declared(recipe)
    if recipe.is_private:
        return own
    refuse_to_overwrite([folder / name for name in (*names, *own)], _files_read(recipe))
    if recipe.is_folder and recipe.path.is_symlink():
        raise InputError(f"The link {recipe.path} would be replaced. Remove it, or set 'output'.")
    inside = _files_in(recipe.path, folder) if recipe.is_folder else []
    if others := [name for name in inside if name not in own]:
        raise InputError(
            f"The folder {recipe.path} would be replaced, but `fusiontool {recipe.command}` did "
            f"not write {folder / others[0]}. Move that, or set another 'output'."
        )
    for name in names:
        path = folder / name
        if not path.exists(follow_symlinks=False) or (path.is_dir() and name.endswith("/")):
            continue
        if path.is_dir():
            raise InputError(f"The folder {path} is in the way. Move it, or set another 'output'.")
        if force or has_checksum(path, own.get(name, "")):
            continue
        writer = ledger.writer_of(path, folder)
        if writer != recipe.command and (writer or name not in own):
            by = f"was written by `fusiontool {writer}`" if writer else "is not a recorded output"
            raise InputError(f"{path} {by}. Move it, set another 'output', or use --force.")
    return own


def place(recipe: Recipe, record: Record, drafts: Path, force: bool) -> Record:
    """Stamp the files in the folder `drafts`, record them, and put them in place of the old."""
    folder, record = recipe.config.output, _stamped(recipe, record, drafts)
    names = list(record.outputs)
    if recipe.is_folder:
        names = [recipe.outputs[0], *(n for n in names if not n.startswith(recipe.outputs[0]))]
    replace(record, config={}).write(drafts / ledger.RECORD_SUFFIX)
    with turn_to_place(recipe):
        old = check_places(recipe, force, names)
        for path in (ledger.record_path(recipe), *(folder / name for name in names)):
            make_folder(path.parent)
        # The record changes after the old files are dealt with, and before the new ones appear.
        # So whenever a run is killed, the next one knows every name for its own.
        _clear(recipe, dict.fromkeys(names, "") | old, keep=record.outputs)
        (drafts / ledger.RECORD_SUFFIX).replace(ledger.record_path(recipe))
        for name in names:
            _move(drafts / name, folder / name)
    return record


def turn_to_place(recipe: Recipe) -> AbstractContextManager[object]:
    """Keep shards that write the same output from seeing it half replaced."""
    private = recipe.config.output / PRIVATE
    return nullcontext() if recipe.is_private else locked(private, quiet=True)


def remove(recipe: Recipe) -> None:
    """Delete what the recipe's last run wrote, and its record."""
    if record := ledger.stored(recipe):
        _clear(recipe, record.outputs)
        ledger.record_path(recipe).unlink(missing_ok=True)


def _stamped(recipe: Recipe, record: Record, drafts: Path) -> Record:
    """Stamp the drafts with their record, and return it with each file's checksum."""
    sums = {name: checksum(drafts / name) for name in _files_in(drafts, drafts)}
    # Before the stamp, whose config also has the keys that change no result.
    first = [sums[name].split()[0] for name in sums if Path(name).is_relative_to(recipe.name)]
    record = replace(record, content=short_name(record.origin, first), outputs=sums)
    if recipe.is_private:
        return record
    stamped = [name for name in sums if name.endswith(STAMPED_SUFFIXES)]
    stamped += [f"{recipe.name}/{FOLDER_STAMP}"] * recipe.is_folder
    stamped += [name for name in _declared(recipe) if name == ledger.stamp_name(recipe)]
    for name in stamped:
        replace(record, outputs=sums | dict.fromkeys(stamped, "")).write(drafts / name)
    return replace(record, outputs=sums | {name: checksum(drafts / name) for name in stamped})


def _declared(recipe: Recipe) -> list[str]:
    hold_stamps = all(name.endswith((*STAMPED_SUFFIXES, "/")) for name in recipe.outputs)
    return [*recipe.outputs, *([] if hold_stamps else [ledger.stamp_name(recipe)])]


def _files_read(recipe: Recipe) -> Iterator[Path]:
    yield from recipe.files
    for each in recipe.upstream:
        yield from _files_read(each)


def _files_in(path: Path, root: Path) -> list[str]:
    """The names, as seen from `root`, of the files at any depth in the folder `path`."""
    found = (each for each in path.rglob("*") if not each.is_dir(follow_symlinks=False))
    return sorted(each.relative_to(root).as_posix() for each in found)


def _clear(recipe: Recipe, checksums: dict[str, str], keep: Collection[str] = ()) -> None:
    """Set aside files that may be the user's work, and delete the others but those to `keep`."""
    folder = recipe.config.output
    for name, known in checksums.items():
        if not (path := folder / name).exists(follow_symlinks=False) or path.is_dir():
            continue
        if not recipe.is_private and (known.endswith(EDITED) or not has_checksum(path, known)):
            make_folder(home := folder / PRIVATE / "set-aside")
            kept = shutil.move(path, mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=home))
            log.warning("%s is not as `%s` wrote it. It is now %s.", path, recipe.command, kept)
        elif name not in keep:
            path.unlink()
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()


def _move(draft: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if target.is_dir():
        # A rename cannot replace a folder that has files in it.
        target.rename(draft.with_suffix(".old"))
    if draft.stat().st_dev == target.parent.stat().st_dev:
        draft.replace(target)
        return
    # A folder such as `tracks` may be a link to another disk, which no rename reaches.
    with atomic(target) as beside:
        shutil.move(draft, beside)
