import pytest

from fusiontool.augment.config import AugmentConfig
from fusiontool.runtime.config import load_config
from fusiontool.runtime.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, encoding="utf-8"):
        path = tmp_path / "config.yaml"
        path.write_text(text, encoding=encoding)
        return load_config(AugmentConfig, path, overrides)

    return load


def test_the_schema_decides_what_a_value_is(load):
    config = load(
        "output: o\ndata: {step: 1e-3, signals: [off], classes: {1: [20181018.040, 0123]}}"
    )
    assert config.data.step == 0.001
    assert config.data.signals == ["off"]
    assert config.data.classes == {"1": ["20181018.040", "0123"]}


def test_paths_are_relative_to_the_file_and_expand_variables(load, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMPAIGN", "2016")
    config = load("output: runs/${CAMPAIGN}\ndata: {path: ../shots.h5, end: times.csv}")
    assert config.output == tmp_path / "runs" / "2016"
    assert config.data.path == [tmp_path.parent / "shots.h5"]
    assert config.data.end == tmp_path / "times.csv"


def test_overrides_reach_nested_keys_and_can_restore_defaults(load):
    config = load("output: o\nseed: 4", "sample.count=7", "data.signals=[a, b]", "seed=")
    assert (config.sample.count, config.data.signals, config.seed) == (7, ["a", "b"], 0)


def test_a_byte_order_mark_and_empty_sections_are_fine(load):
    assert load("output: o\r\nsample:\r\n", encoding="utf-8-sig").sample.count == 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("output: o\nsample: {cuont: 3}", "unknown key 'sample.cuont'. Did you mean 'count'?"),
        ("output: o\nseed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("seed: 1", "'output' is missing"),
        ("output: o\nsample: {count: 0}", "'sample.count' should be greater than 0"),
        ("output: o\ndata: {window: nan}", "'data.window' should be a finite number"),
        ("output: o\ndata: {end: {7: soon}}", "'data.end.7' should be a valid number"),
        ("output: o\ndata: {classes: {a: [1, 1]}}", "class 'a' lists '1' twice"),
        ("output: o\ndata: shots.h5", "'data' should hold 'key: value' lines"),
        ("output: ${NO_SUCH_VARIABLE}/o", "NO_SUCH_VARIABLE is not set"),
        ("output: [o", "line 1"),
        ("", "must hold 'key: value' lines"),
    ],
)
def test_errors_name_the_key_or_line(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert message in str(error.value)
