"""Tell from its first bytes what a file is, to say how to convert one that cannot be read."""

from pathlib import Path

from fusiontool.runtime.errors import InputError

CLASSIC_NETCDF = b"CDF\x01", b"CDF\x02"
PACKED_TABLES = (".csv.gz", ".tsv.gz", ".txt.gz", ".dat.gz")
ZARR_MARKERS = ("zarr.json", ".zgroup")

_UNPACK = "Unpack it, and name what it holds"
_FORMATS: dict[bytes | tuple[bytes, ...], tuple[str, str]] = {
    b"PK\x03\x04": ("a ZIP archive", _UNPACK),
    b"\x1f\x8b": ("compressed with gzip", _UNPACK),
    (b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd"): ("compressed", _UNPACK),
    b"MATLAB 5.0": ("a MATLAB file before version 7.3", "Save it again with '-v7.3'"),
    (*CLASSIC_NETCDF, b"CDF\x05"): ("classic netCDF", "Convert it with `nccopy -k nc4`"),
    b"\xcd\xf3\x00\x01": ("in NASA's CDF", "Convert it to netCDF-4 with cdflib"),
    b"\x0e\x03\x13\x01": ("HDF4", "Convert it with `h4toh5`"),
    b"SR\x00": ("an IDL save file", "Read it with scipy.io.readsav, and write it with h5py"),
    b"SIMPLE  =": ("FITS", "Read it with astropy, and write it with h5py"),
    b"\xd0\xcf\x11\xe0": ("an Office file, old or with a password", "Save it as .xlsx or CSV"),
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "a pickle, which can run code",
        "If you trust it, load it in Python and save it as Parquet or HDF5",
    ),
    b"PAR1": ("Parquet", "Give a table the suffix .parquet"),
    b"ARROW1": ("an Arrow or Feather table", "Save it as Parquet"),
    b"SQLite format": ("an SQLite database", "Export its table as CSV"),
    b"\x93NUMPY": ("a NumPy array", "Give a video the suffix .npy, and save shots as a table"),
    b"\x89HDF": ("HDF5", "Give it the suffix .h5"),
    b"version https://git-lfs": ("a pointer of Git LFS", "Fetch the file with `git lfs pull`"),
    (b"<!DOCTYPE", b"<!doctype", b"<html"): ("a web page", "Download the file again"),
}
_BY_SUFFIX = {
    ".npz": ("an archive of NumPy arrays", "Save a video with numpy.save, and shots as a table"),
    ".tar": ("a tar archive", _UNPACK),
    ".tree": ("an MDSplus tree", "Export its signals, for example with disruption-py"),
    ".mraw": ("Photron's raw video", "Export it from Photron's viewer as TIFF"),
    ".json": ("JSON", "Save shots as CSV or Parquet"),
    **dict.fromkeys(
        (".webm", ".wmv", ".mpg", ".mpeg", ".flv", ".m4v"),
        ("a movie", "Copy it without loss: `ffmpeg -i FILE -c:v copy FILE.mkv`"),
    ),
}


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def plain_name(path: Path) -> Path:
    """The path without the `.gz` of a packed table, so that its suffix tells its kind."""
    return path.with_suffix("") if path.name.lower().endswith(PACKED_TABLES) else path


def refuse_known_format(path: Path, expected: str) -> None:
    """Refuse a file that is not the `expected` kind, if it can be told what it is instead."""
    start = first_bytes(path)
    found = (about for marks, about in _FORMATS.items() if start.startswith(marks))
    if not start:
        raise InputError(f"{path} is empty.")
    if (about := _BY_SUFFIX.get(path.suffix.lower()) or next(found, None)) and about[0] != expected:
        raise InputError(f"{path} is {about[0]}. {about[1]}.")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ZARR_MARKERS)


def is_partitioned(path: Path) -> bool:
    """Whether a folder is one Parquet table, in parts or in subfolders such as `shot=30421`."""
    has_parts = path.is_dir() and (
        path.suffix.lower() == ".parquet" or any(path.glob("*=*/**/*.parquet"))
    )
    # Files that are named by a number are shots of their own.
    return has_parts and not any(path.glob("[0-9][0-9][0-9]*.*"))


def is_store(path: Path) -> bool:
    """Whether a folder stands for a single file."""
    return is_zarr(path) or is_partitioned(path)
