"""Read what earlier releases stored as if this one had. No other module knows their formats.

Format 1 is that of 0.1.0, 2 of 0.2.0 and 0.3.0, 3 of 0.4.0, and 4 of 0.5.0.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fusiontool import FORMAT_VERSION
from fusiontool.runtime import fingerprints
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.fingerprints import EDITED, checksum, fingerprint
from fusiontool.runtime.hdf5 import open_hdf5
from fusiontool.runtime.inputs import entries
from fusiontool.runtime.progress import log

type Fields = dict[str, Any]

_MODEL_FILES = (
    *("provenance.json", "model.json", "calibration.json", "classifier.json"),
    *("network.safetensors", "classifier.safetensors", "committees.safetensors"),
)
# The files that each COMMAND.provenance.json always stood for.
_WRITTEN_BESIDE = {
    "evaluate": ["metrics.json", "metrics.csv", "report.html"],
    "benefit": ["benefit.json", "benefit.csv", "benefit.html"],
    "extract": ["tracks.csv"],
    "review": ["review.html"],
    "export": ["labels.coco.json"],
    "train": ["metrics.json", "report.html", *(f"model/{name}" for name in _MODEL_FILES)],
    "classify": ["events.csv", "boxes.csv", "events.html"],
    "sweep": ["sweep.csv", "sweep.json", "sweep.html"],
    "sensitivity": ["sensitivity.json", "sensitivity.html"],
}
# A record was written last. A file that is newer by more than this has been edited.
_SECONDS_OF_WRITING = 2


def record(old: Fields, place: Path, folder: Path, keys: Fields, files: Sequence[Path]) -> Fields:
    """Convert the record found at `place` in an output `folder`.

    `keys` and `files` are those that its command reads today. The result has revision 0, so that
    command redoes the outputs.
    """
    if old["format_version"] == FORMAT_VERSION:
        return old
    values, inputs = _dotted(old["config"]), old["inputs"]
    settings = {key: values[key] for key in keys if key in values}
    for key, value in settings.items():
        if isinstance(value, str) and (
            old["settings"].get(key) == "<file>" or key == "detect.mask"
        ):
            settings[key] = Path(value).name
    upstream = {each["name"]: each["fingerprint"] for each in inputs if each["name"] == "model.h5"}
    if old["command"] == "hotspot extract" and place.suffix == ".json":
        upstream = {f"tracks/{each['name']}.h5": each["fingerprint"] for each in inputs}
    if old["command"] in ("augment fit", "hotspot train"):
        inputs = _inputs(inputs, files, values)
    return {key: old[key] for key in ("command", "summary", "format_version")} | {
        "revision": 0,
        "settings": settings,
        "inputs": [] if old["command"] == "augment sample" else inputs,
        "upstream": upstream,
        "content": _made_from(old["command"], old["settings"], old["inputs"]),
        "outputs": _outputs(old, place, folder),
    }


def _dotted(config: Fields) -> Fields:
    sections = {name: keys for name, keys in config.items() if isinstance(keys, dict)}
    return config | {f"{name}.{k}": v for name, keys in sections.items() for k, v in keys.items()}


def _made_from(*command_settings_and_inputs: Any) -> str:
    """The digest by which a record referred to an upstream output."""
    text = json.dumps(command_settings_and_inputs, sort_keys=True)
    return "made-from:" + hashlib.sha256(text.encode()).hexdigest()


def _inputs(old: list[Fields], files: Sequence[Path], values: Fields) -> list[Fields]:
    """Give today's fingerprints to those of the `files` that are as the record knew them.

    A model's record did not list videos or the mask, but a digest for each video's tracks. That is
    worked out again here, from the config's `values` and the files as they are now.
    """
    prefixes = ("detect.", "track.", "video.dataset", "video.time_axis", "video.bit_depth")
    settings = {k: v for k, v in values.items() if k.startswith((*prefixes, "frame_rate"))}
    for key, default in (("train.crops", 5), ("video.time_unit", None), ("video.offset", None)):
        settings |= {key: values[key]} if values.get(key, default) != default else {}
    masks = [path for path in files if path.name == Path(values.get("detect.mask") or "").name]
    settings |= {"detect.mask": "<file>"} if masks else {}
    today = {path: {"name": path.name, "fingerprint": fingerprint(path)} for path in files}
    then = {path: {"name": path.name, "fingerprint": _old_fingerprint(path)} for path in files}
    stored, found, unchanged = {each["fingerprint"] for each in old}, set(), set()
    for path in files:
        tracks = _made_from("hotspot extract", settings, [then[p] for p in (path, *masks)])
        if matches := stored & {tracks, then[path]["fingerprint"]}:
            found |= matches
            unchanged |= {path, *(masks if tracks in matches else ())}
    changed = [each for each in old if each["fingerprint"] not in found]
    return [today[path] for path in files if path in unchanged] + changed


def _old_fingerprint(path: Path) -> str:
    """A file was known without those it links to, and a folder by its bulkiest kind of file."""
    if not path.is_dir():
        return fingerprints.file_fingerprint(path)
    by_suffix = defaultdict(list)
    for each in filter(Path.is_file, entries(path)):
        by_suffix[each.suffix.lower()].append(each)
    bulkiest = max(by_suffix.values(), key=lambda some: sum(f.stat().st_size for f in some))
    return fingerprints.series_fingerprint(bulkiest)


def _outputs(old: Fields, place: Path, folder: Path) -> dict[str, str]:
    """The checksums of the files that the record stood for, but did not list."""
    verb, name = old["command"].split()[1], place.relative_to(folder).as_posix()
    if verb == "extract" and place.suffix == ".h5":
        video = Path(old["inputs"][0]["name"])
        return {name: ""} if place.stem in (video.name, video.stem) else {}
    if place.suffix in (".h5", ".nc"):
        with suppress(InputError), open_hdf5(table := folder / "samples.nc") as file:
            if verb == "sample" and "provenance" in file.attrs:
                return {name: "", table.name: checksum(table)}
        return {name: ""}
    if verb == "simulate":
        videos = [path.name for path in place.glob("*.???_SIM??.h5")]
        names = [f"{name}/{each}" for each in ("provenance.json", "labels.csv", *videos)]
    elif (beside := folder / f"{verb}.provenance.json").exists():
        names, place = [beside.name, *_WRITTEN_BESIDE[verb], *_classified(old)], beside
    else:
        names = [f"{name}/{each}" for each in _MODEL_FILES]
    written = (place / "provenance.json" if place.is_dir() else place).stat().st_mtime

    paths = {name: folder / name for name in names if (folder / name).is_file()}
    late = written + _SECONDS_OF_WRITING
    return {n: checksum(path) + EDITED * (path.stat().st_mtime > late) for n, path in paths.items()}


def _classified(old: Fields) -> list[str]:
    """The files that `classify` wrote only in some runs."""
    if not old["command"].startswith("hotspot classify") or old["format_version"] < 2:
        return []
    summary, wishes = old["summary"], old["config"]["classify"]
    videos = summary["videos"] if wishes["clips"] else []
    names = ["recurrence.csv", *summary["maps"], *(f"clips/{video}.mp4" for video in videos)]
    names += ["alarms.csv", "timing.json"] * ("online" in summary)
    return names + ["scores.json"] * ("scores" in summary) + ["boxes.coco.json"] * wishes["coco"]


def model_card(card: Fields, stamp: Fields, discharge_of: Callable[[str], str]) -> Fields:
    """Complete a hot-spot model's card. In format 1, only its `stamp` told of its training."""
    if stamp["format_version"] < 4:
        log.warning("This model is too old to notice an unfamiliar view. Train it again.")
    if stamp["format_version"] > 1:
        return card
    values, tracks = _dotted(stamp["config"]), [Path(each["name"]) for each in stamp["inputs"]]
    keys = {key for key in values if key.startswith(("detect.", "track."))}
    keys -= {"detect.mask", "detect.ignore"}
    return card | {
        "extraction": {"train.crops": 5} | {key: values[key] for key in keys},
        "discharges": [discharge_of(path.stem) for path in tracks if path.parent.name == "tracks"],
    }


def tracks_attributes(file: h5py.File) -> Fields:
    """The attributes of a tracks file, with those that formats 1 to 3 lacked."""
    lacked = {"brightest": file.attrs["full_scale"], "offset": np.zeros(2, int), "blank": ""}
    return lacked | dict(file.attrs)


def tracks_table(dataset: h5py.Dataset, dtype: np.dtype) -> np.ndarray:
    """Read a table of a tracks file. The change channel's columns are 0 before format 4."""
    stored, table = dataset[()], np.zeros(len(dataset), dtype)
    table[list(stored.dtype.names)] = stored
    return table


def nested_class(file: h5py.File, name: str) -> h5py.Group | None:
    """Up to release 0.6.0, a slash in a class's name made nested groups."""
    return file[name] if "/" in name and f"{name}/signal" in file else None


def method_of(group: h5py.Group) -> str:
    """The method of a class in `model.h5`, which formats 1 to 4 did not state."""
    return group.attrs.get("method", "hierarchical" if "hierarchical" in group else "published")


def settings_to_refit(group: h5py.Group) -> Fields | None:
    """The `model` section with which to fit a stored class again, if its method has been replaced.

    Formats 1 and 2 hold another hierarchical model, but also its shots and its config.
    """
    is_replaced = "length" not in group
    return json.loads(group.file.attrs["provenance"])["config"]["model"] if is_replaced else None


def sample_values(group: h5py.Group, rows: slice) -> np.ndarray:
    """Read some samples, which formats 1 and 2 padded before their start."""
    values = group["samples"][rows]
    values[group["time"][()] < group["start"][rows][:, None]] = np.nan
    return values
