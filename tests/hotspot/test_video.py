from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video import batches, chunks
from fusiontool.hotspot.video.read import open_video
from fusiontool.hotspot.video.scene import make_events, make_view, plasma_light
from fusiontool.hotspot.video.simulate import Camera, film, label_rows
from fusiontool.runtime.errors import InputError
from tests.hotspot.scenes import write_edicam, write_stack

FRAMES = np.random.default_rng(0).integers(0, 250, (23, 34, 50))


def read(path, frame_rate=None, **keys):
    with open_video(path, VideoConfig(**keys), frame_rate) as video, ThreadPoolExecutor(2) as pool:
        return [batch.copy() for batch in video.batches(pool)], video.times


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i4", "f4"])
@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_stack, {}),
        (write_stack, {"chunks": (3, 10, 50), "compression": "gzip"}),
        (write_edicam, {}),
        (write_edicam, {"chunks": (34, 50, 1)}),
        (write_edicam, {"chunks": (8, 8, 2), "compression": "gzip"}),
        (write_edicam, {"chunks": (1, 50, 23)}),
        (write_edicam, {"chunks": (9, 20, 23), "compression": "gzip", "shuffle": True}),
        (write_stack, {"chunks": (1, 34, 50), "compression": "lzf", "shuffle": True}),
        (write_stack, {"chunks": (1, 34, 50), "compression": "gzip", "fletcher32": True}),
        (write_stack, {"chunks": (5, 30, 30), **hdf5plugin.Blosc()}),
        (write_stack, {"chunks": (5, 30, 30), **hdf5plugin.LZ4()}),
        (write_stack, {"chunks": (5, 30, 30), **hdf5plugin.Zstd()}),
    ],
)
def test_every_layout_streams_the_same_frames(tmp_path, monkeypatch, write, options, dtype):
    for name in ("BATCH_BYTES", "SLAB_BYTES", "BAND_BYTES"):
        monkeypatch.setattr(batches, name, 20_000)
    monkeypatch.setattr(chunks, "SMALLEST_CHUNK_BYTES", 0)
    write(tmp_path / "video.h5", FRAMES.astype(dtype), **options)
    parts, _ = read(tmp_path / "video.h5")
    assert max(part.nbytes for part in parts) <= 20_000
    np.testing.assert_array_equal(np.concatenate(parts), FRAMES)


def test_an_unwritten_chunk_is_filled_and_a_damaged_one_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "video.h5", "w") as file:
        options = {"chunks": (10, 34, 50), "compression": "gzip", "fillvalue": 7}
        file.create_dataset("frames", FRAMES.shape, "u2", **options)[:20] = FRAMES[:20]
        middle = file["frames"].id.get_chunk_info(1).byte_offset + 5000
    (frames,), _ = read(path, time_axis="first")
    np.testing.assert_array_equal(frames, np.concatenate([FRAMES[:20], 7 + 0 * FRAMES[20:]]))
    with path.open("r+b") as file:
        file.seek(middle)
        file.write(b"damage")
    with pytest.raises(InputError, match=r"Cannot read .*video\.h5"):
        read(path, time_axis="first")


def test_the_files_clock_is_exact_and_beats_the_frame_rate(tmp_path):
    elapsed = 10_000_001 * np.r_[0:10, 12:25]
    write_edicam(tmp_path / "video.h5", FRAMES, stamps=1538497174000000123 + elapsed)
    np.testing.assert_allclose(read(tmp_path / "video.h5", 25)[1], elapsed * 1e-9, rtol=1e-14)


def test_without_a_clock_times_come_from_the_frame_rate(tmp_path):
    write_stack(tmp_path / "video.h5", FRAMES)
    assert read(tmp_path / "video.h5")[1] is None
    assert read(tmp_path / "video.h5", frame_rate=50)[1][-1] == 22 / 50


def test_a_clock_tells_the_time_axis(tmp_path):
    with h5py.File(tmp_path / "video.h5", "w") as file:
        file["camera/frames"], file["camera/time"] = FRAMES.transpose(1, 2, 0), 4 * np.arange(23)
        file["camera/time"].attrs["units"] = "ms"
    parts, times = read(tmp_path / "video.h5")
    np.testing.assert_array_equal(parts[0], FRAMES)
    assert times[1] == 0.004


@pytest.mark.parametrize(
    ("stamps", "message"),
    [(np.arange(20), "23 frames but 20 time stamps"), (np.r_[1:10, 0:14], "backwards at frame 9")],
)
def test_a_faulty_clock_is_refused(tmp_path, stamps, message):
    write_edicam(tmp_path / "video.h5", FRAMES, stamps=stamps)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "video.h5")


def test_a_stack_that_looks_time_last_needs_a_key(tmp_path):
    write_stack(tmp_path / "video.h5", FRAMES.transpose(1, 2, 0))
    with pytest.raises(InputError, match=r"or 23 frames of 50 x 34\. Set video\.time_axis"):
        read(tmp_path / "video.h5")
    np.testing.assert_array_equal(read(tmp_path / "video.h5", time_axis="last")[0][0], FRAMES)


def test_several_stacks_need_a_key(tmp_path):
    with h5py.File(tmp_path / "video.h5", "w") as file:
        file["raw"], file["dark"] = FRAMES, 0 * FRAMES
    with pytest.raises(InputError, match=r"dark, raw\. Set video\.dataset"):
        read(tmp_path / "video.h5")
    np.testing.assert_array_equal(read(tmp_path / "video.h5", dataset="raw")[0][0], FRAMES)


def test_simulated_labels_start_where_the_event_reaches_five_sigma():
    rng = np.random.default_rng(1)
    view, light = make_view(rng, (256, 320)), np.ones(60)
    event = make_events(rng, view, plasma_light(rng, 60))[0]
    event = event._replace(peaks=5.0 * np.arange(60))
    first, _, x0, y0, x1, y1, _ = next(label_rows(view, [event], light))
    empty = np.array(list(film(rng, view, [], light, Camera())))[:, y0:y1, x0:x1].astype(float)
    noise = 1.4826 * np.median(np.abs(np.diff(empty, axis=0))) / np.sqrt(2)
    assert event.peaks[first] / noise == pytest.approx(5, abs=0.4)


def test_frames_that_share_a_stamp_are_spread_over_its_tick(tmp_path):
    write_edicam(tmp_path / "video.h5", FRAMES, stamps=10**18 + 10**6 * (np.arange(23) // 4))
    np.testing.assert_allclose(read(tmp_path / "video.h5")[1], np.arange(23) / 4000)
