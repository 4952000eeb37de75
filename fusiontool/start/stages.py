"""Tell what a path holds, and write a first config for it."""

import os
import shlex
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import h5py

from fusiontool.augment.config import TABLE_SUFFIXES, AugmentConfig
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.video.images import frame_files
from fusiontool.hotspot.video.read import HDF5_SUFFIXES, SELDOM_VIDEOS, SUFFIXES
from fusiontool.hotspot.video.stack import is_stack
from fusiontool.hotspot.video.video import SMALLEST_SIDE, video_name
from fusiontool.runtime.config import build_config, parse_override
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.formats import (
    CLASSIC_NETCDF,
    first_bytes,
    is_store,
    plain_name,
    refuse_known_format,
)
from fusiontool.runtime.hdf5 import nodes, open_hdf5, reading
from fusiontool.runtime.inputs import entries, matches
from fusiontool.runtime.outputs import atomic, refuse_to_overwrite
from fusiontool.runtime.result import Result
from fusiontool.start.starter import Setting, Survey, as_yaml

Kind = Literal["shots", "video"]
MOST_NODES_SEARCHED = 500
COMMANDS = {
    "shots": ["augment fit", "augment sample", "augment evaluate"],
    "video": ["hotspot review", "hotspot train", "hotspot classify"],
}


def inspect(path: Path, overrides: Sequence[str] = (), kind: Kind | None = None) -> Result:
    """Describe the shots or videos in a file, a folder or a glob. Nothing is written."""
    survey = _survey(path, overrides, kind or _kind_of(path), Path.cwd())
    return Result([], survey.summary, failures=survey.failures)


def init(
    path: Path,
    target: Path | None = None,
    overrides: Sequence[str] = (),
    kind: Kind | None = None,
    force: bool = False,
) -> Result:
    """Write a commented config for `path`, by default `NAME.yaml` in the working folder."""
    kind = kind or _kind_of(path)
    name = video_name(path.resolve()) if path.exists() else kind
    target = target or Path(f"{name}.yaml")
    if target.exists() and not force:
        raise InputError(f"{target} exists. Name another file with --output, or use --force.")
    refuse_to_overwrite([target], [path])
    folder = target.resolve().parent
    survey = _survey(path, overrides, kind, folder)
    place = _as_seen_from(folder, path)
    settings = [Setting("output", f"runs/{target.stem}", "Paths are relative to this file.")]
    if kind == "shots":
        settings += [Setting("data.path", place), *survey.settings()]
        settings += [Setting("sample.count", 1000, "Synthetic shots per class.")]
    else:
        settings += [Setting("videos", place), *_labels(path, folder), *survey.settings()]
    settings += [Setting(*parse_override(override)) for override in overrides]
    steps = [f"fusiontool {command} {shlex.quote(str(target))}" for command in COMMANDS[kind]]
    with atomic(target) as draft:
        text = as_yaml(["Run in turn:", *(f"  {step}" for step in steps)], settings)
        draft.write_text(text, encoding="utf-8")
    return Result([target], {"holds": kind, "next": steps[0]}, failures=survey.failures)


def _survey(path: Path, overrides: Sequence[str], kind: Kind, folder: Path) -> Survey:
    if kind == "shots":
        from fusiontool.start.shots import survey_shots

        values: dict[str, Any] = {"output": "runs", "data": {"path": path.absolute()}}
        return survey_shots(build_config(AugmentConfig, values, overrides, "--set", folder).data)
    from fusiontool.start.videos import survey_videos

    values = {"output": "runs", "videos": path.absolute()}
    return survey_videos(build_config(HotspotConfig, values, overrides, "--set", folder))


def _kind_of(path: Path) -> Kind:
    """Tell shots from video. HDF5 files count first, as tables and images lie beside either."""
    find = entries if path.is_dir() else matches
    paths = [path] if path.is_file() else find(path.absolute())
    if not paths:
        raise InputError(f"There is nothing at {path}.")
    if any(map(is_store, [path, *filter(Path.is_dir, paths)])):
        return "shots"
    by_suffix = {each.suffix.lower(): each for each in reversed(paths) if each.is_file()}
    for found in (by_suffix[suffix] for suffix in HDF5_SUFFIXES if suffix in by_suffix):
        if found.suffix.lower() not in SELDOM_VIDEOS or len(by_suffix) == 1:
            return "video" if _holds_frames(found) else "shots"
    tables = sum(
        plain_name(p).suffix.lower() in TABLE_SUFFIXES and "label" not in p.name for p in paths
    )
    folders = list(filter(Path.is_dir, paths))
    if folders and not any(map(frame_files, folders)) and not set(SUFFIXES) & set(by_suffix):
        return "shots"
    films = len(folders) + sum(each.suffix.lower() in SUFFIXES for each in paths)
    if not films and not tables and not set(TABLE_SUFFIXES) & set(by_suffix):
        refuse_known_format(paths[0], "")
        raise InputError(f"{path} is none of: {listing([*TABLE_SUFFIXES, *SUFFIXES], 30)}.")
    return "video" if films > tables else "shots"


def _holds_frames(path: Path) -> bool:
    """Whether an HDF5 file is a video. A shot may have a stack too, but beside many signals."""
    if first_bytes(path).startswith(CLASSIC_NETCDF):
        return False
    stacks, others = [], []

    with open_hdf5(path) as file, reading(path):
        for _, node in islice(nodes(file), MOST_NODES_SEARCHED):
            if node is not None and is_stack(node) and sorted(node.shape)[1] >= SMALLEST_SIDE:
                stacks.append(node.dtype.kind)
            elif isinstance(node, h5py.Dataset) and node.size > 1:
                others.append(node)
    return bool(stacks) and (set(stacks) != {"f"} or len(others) <= 3 * len(stacks))


def _labels(path: Path, folder: Path) -> list[Setting]:
    """Labels that lie beside the videos, or else the place for those to come."""
    home = path if path.is_dir() else path.parent
    own = f"{path.name}.json" if path.is_file() else "*.h5.json"
    for pattern in ("labels.csv", own):
        if (home / pattern).is_file() or matches((home / pattern).absolute()):
            place = _as_seen_from(folder, home / pattern)
            return [Setting("labels", place, "After a review, name its saved file here.")]
    return [
        Setting("labels", "labels.csv", "Save the review page's labels here."),
        Setting("labels_optional", True, "Until then, training takes the videos for harmless."),
    ]


def _as_seen_from(folder: Path, path: Path) -> str:
    """Return `path` relative to `folder` if the two would be moved together, else absolute."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else str(path)
