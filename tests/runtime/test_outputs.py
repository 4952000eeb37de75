import pytest

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.inputs import find_files
from fusiontool.runtime.outputs import atomic, refuse_to_overwrite


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    target = tmp_path / "result.txt"
    target.write_text("old")

    def write_and_fail():
        with atomic(target) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_inputs_are_never_outputs(tmp_path):
    with pytest.raises(InputError, match="would be overwritten"):
        refuse_to_overwrite([tmp_path / "model"], [tmp_path / "model" / "labels.csv"])


def test_globs_work_under_a_folder_with_brackets(tmp_path):
    folder = tmp_path / "run [2]"
    folder.mkdir()
    for name in ("b.h5", "a.h5", "._a.h5", "notes.md"):
        (folder / name).touch()
    expected = [folder / "a.h5", folder / "b.h5"]
    assert find_files([folder / "*.h5", folder], [".h5"], "key") == expected
