"""What must hold for any config, table, stack or scene. The examples are the same in every run."""

import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import h5py
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fusiontool.augment.config import AugmentConfig, DataConfig
from fusiontool.hotspot.config import HotspotConfig, TrackConfig, VideoConfig
from fusiontool.hotspot.tracking.blobs import AREA, FIELDS, LENGTH, PEAK, WIDTH
from fusiontool.hotspot.tracking.tracker import Tracker
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.config import SlurmConfig, load_config
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.tables.read import read_table

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

KEYS = sorted(
    {
        *AugmentConfig.model_fields,
        *HotspotConfig.model_fields,
        *DataConfig.model_fields,
        *SlurmConfig.model_fields,
    }
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(st.sampled_from([AugmentConfig, HotspotConfig]), st.data())
def test_any_config_loads_or_is_refused_by_name(folder, schema, data):
    values = data.draw(
        st.dictionaries(st.sampled_from(sorted(schema.model_fields)), VALUES, max_size=2)
    )
    text = yaml.safe_dump({"output": "out", **values}) + data.draw(
        st.text(":-[]{}&*!#\n a1", max_size=6)
    )
    (folder / "config.yaml").write_text(text)
    try:
        assert load_config(schema, folder / "config.yaml").output.is_absolute()
    except InputError as error:
        assert "config.yaml" in str(error)  # noqa: PT017


@seeded
@given(st.from_regex(r"[0-9]{1,9}(\.[0-9]{1,3})?|1e[0-9]|on|off|no|0x1f", fullmatch=True))
def test_any_id_in_a_config_stays_as_it_is_written(folder, shot):
    (folder / "config.yaml").write_text(f"output: out\ndata: {{shots: [{shot}]}}")
    assert load_config(AugmentConfig, folder / "config.yaml").data.shots == [shot]


@seeded
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ","), ("|", ".")]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_any_numbers_in_any_dialect_are_read_exactly(folder, numbers, dialect, newline, top):
    separator, mark = dialect
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        file.write(top)
        rows = [[f"0{mark}5", repr(number).replace(".", mark)] for number in numbers]
        csv.writer(file, delimiter=separator, lineterminator=newline).writerows(
            [["time", "q"], *rows]
        )
    assert read_table(folder / "table.csv", ["time"]).numbers("q").tolist() == numbers


@seeded
@given(st.binary(max_size=12) | st.text('01,;."\n\r #e-', max_size=30).map(str.encode))
def test_any_bytes_below_a_header_are_read_or_refused(folder, content):
    (folder / "table.csv").write_bytes(b"shot,time\n" + content)
    with suppress(InputError):
        table = read_table(folder / "table.csv", ["shot", "time"])
        assert len(table.ids("shot")) == len(table.numbers("time"))


@settings(seeded, max_examples=40)
@given(
    st.tuples(st.integers(1, 40), st.integers(16, 40), st.integers(16, 40)),
    st.sampled_from(["u1", "u2", ">u2", "i4", "f8"]),
    st.sampled_from(["first", "last"]),
    st.none() | st.tuples(*[st.integers(1, 40)] * 3),
)
def test_any_stack_streams_its_frames(folder, shape, dtype, axis, chunks):
    frames = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    stored = frames if axis == "first" else frames.transpose(1, 2, 0)
    with h5py.File(folder / "video.h5", "w") as file:
        file.create_dataset(
            "v", data=stored, chunks=chunks and tuple(np.minimum(chunks, stored.shape))
        )
    with (
        open_video(folder / "video.h5", VideoConfig(time_axis=axis), None) as video,
        ThreadPoolExecutor(1) as pool,
    ):
        read = [batch.copy() for batch in video.batches(pool)]
    np.testing.assert_array_equal(np.concatenate(read), frames)


def detections(corners):
    rows = np.ones((len(corners), FIELDS))
    rows[:, :4] = np.tile(np.reshape(corners, (-1, 2)), 2) + np.array([0, 0, 8, 8])
    rows[:, [AREA, PEAK, LENGTH, WIDTH]] = 64, 1000, 8, 8
    return rows


@seeded
@given(
    st.lists(st.lists(st.tuples(*[st.integers(0, 60)] * 2), max_size=5, unique=True), max_size=12)
)
def test_in_any_scene_each_detection_gets_one_track_of_its_own(scene):
    tracker, ended, numbers = Tracker(TrackConfig(max_gap=2)), [], {}
    for frame, corners in enumerate(scene):
        step = tracker.update(frame, detections(corners))
        ended += step.ended
        assert sorted(tuple(track.detection[:2]) for track in step.seen) == sorted(corners)
        assert not set(step.seen) & set(ended)
        for track in (track for track in step.seen if track.number is not None):
            assert numbers.setdefault(track.number, track) is track


@seeded
@given(st.lists(st.tuples(*[st.integers(-30, 30)] * 2), min_size=1, max_size=4), st.randoms())
def test_objects_that_fly_apart_keep_their_tracks_in_any_order(velocities, shuffler):
    tracker, starts = Tracker(TrackConfig()), 1000 * np.arange(1, 1 + len(velocities))[:, None]
    for frame in range(8):
        corners = (starts + frame * np.array(velocities)).tolist()
        shuffler.shuffle(corners)
        seen = tracker.update(frame, detections(corners)).seen
    assert [track.hits for track in seen] == [8] * len(velocities)
