"""Compare what two runs found."""

import h5py

# These tell how a run went, and not what it found.
RECORDS = ("provenance", ".html", "slurm", ".fusiontool", "timing.json")


def results(folder):
    """What a run found, without the records of how it was run."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.is_dir() or any(word in name for word in RECORDS):
            continue
        if path.suffix in (".h5", ".nc"):
            with h5py.File(path) as file:
                file.visititems(lambda key, node, name=name: _note(found, f"{name}/{key}", node))
        else:
            found[name] = path.read_bytes()
    return found


def _note(found, key, node):
    if isinstance(node, h5py.Dataset):
        found[key] = node[()].tolist() if node.dtype.hasobject else node[()].tobytes()


def assert_same(folder, other):
    found, expected = results(folder), results(other)
    assert found.keys() == expected.keys()
    assert [name for name in found if found[name] != expected[name]] == []
