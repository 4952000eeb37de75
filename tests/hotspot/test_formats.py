"""Video in each format, written by that format's own library and read back pixel by pixel."""

import json
from fractions import Fraction
from threading import Event

import av
import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from fusiontool.hotspot.config import HotspotConfig, VideoConfig
from fusiontool.hotspot.labels.read import read_all_labels, read_labels
from fusiontool.hotspot.learning.split import discharge_of, refuse_ambiguous
from fusiontool.hotspot.video.growing import growing_frames
from fusiontool.hotspot.video.read import find_videos, open_video
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import thread_pool
from tests.hotspot.scenes import counts, spot, wall, write_edicam, write_stack

RNG = np.random.default_rng(0)
FRAMES = RNG.integers(4096, size=(8, 32, 48), dtype=np.uint16)
OTHER = FRAMES[::-1] // 2


def read(path, rate=None, **keys):
    with open_video(path, VideoConfig(**keys), rate) as video, thread_pool(2) as pool:
        frames = np.concatenate([batch.copy() for batch in video.batches(pool)])
        assert (frames.shape, frames.dtype) == (
            (video.length, *video.frame_shape),
            video.pixel_type,
        )
        return frames, video


def read_live(path):
    return list(growing_frames(path, HotspotConfig(output="out"), Event()))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"bitspersample": 12},
        {"compression": "zstd", "predictor": True},
        {"compression": "lzw", "tile": (16, 16), "bigtiff": True, "metadata": None},
    ],
    ids=str,
)
def test_tiff_stacks(tmp_path, options):
    for shot in (101, 102):
        tifffile.imwrite(path := tmp_path / f"shot{shot}.tif", FRAMES, **options)
    assert list(find_videos([tmp_path], "videos")) == ["shot101", "shot102"]
    np.testing.assert_array_equal(read(path)[0], FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"shot102\.tif"):
        read(path)


@pytest.mark.parametrize("byteorder", "<>")
def test_a_tiff_with_many_strips(tmp_path, byteorder):
    tall = np.tile(FRAMES, (1, 4, 1))
    options = {"compression": "lzw", "predictor": True, "rowsperstrip": 1, "byteorder": byteorder}
    tifffile.imwrite(tmp_path / "v.tif", tall, **options)
    np.testing.assert_array_equal(read(tmp_path / "v.tif")[0], tall)


def test_a_tiff_that_was_written_frame_by_frame(tmp_path):
    for frame, packing in zip(FRAMES, [None, "zlib"] * 4, strict=True):
        tifffile.imwrite(tmp_path / "v.tif", frame, append=True, compression=packing)
    np.testing.assert_array_equal(read(tmp_path / "v.tif")[0], FRAMES)


@pytest.mark.parametrize(
    ("axis", "options"),
    [
        (1, {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (0, {"ome": True, "metadata": {"axes": "CTYX"}}),
        (1, {"photometric": "minisblack"}),
        (3, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_a_tiff_with_channels_needs_one_chosen(tmp_path, axis, options):
    tifffile.imwrite(path := tmp_path / "v.tif", np.stack([OTHER, FRAMES], axis), **options)
    with pytest.raises(InputError, match=r"2 channels.*video\.channel"):
        read(path)
    np.testing.assert_array_equal(read(path, channel=1)[0], FRAMES)


@pytest.mark.parametrize(
    ("names", "is_refused"),
    [
        (["t0.98", "t0.99", "t1.00"], False),
        (["f9_t0.090", "f10_t0.100", "f11_t0.110"], False),
        (["t0.1", "t0.15", "t0.2"], True),
        (["7.8", "7.9", "7.10"], True),
        (["105958", "105959", "110000", "110001"], True),
    ],
)
def test_names_of_images_that_can_be_read_in_two_ways_are_refused(tmp_path, names, is_refused):
    for name, frame in zip(names, FRAMES, strict=False):
        tifffile.imwrite(tmp_path / f"{name}.tif", frame)
    if is_refused:
        with pytest.raises(InputError, match="Number the frames"):
            read(tmp_path)
    else:
        np.testing.assert_array_equal(read(tmp_path)[0], FRAMES[:3])


def write_movie(path, planes, stored, codec="ffv1", rate=50, numbers=None, base=None, turn=0):
    """Write each frame's `planes` as they are."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, {"qp": "0"})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *planes[0][0].shape, stored
        stream.time_base = base or Fraction(1, rate)
        if turn:
            stream.set_display_rotation(turn)
        for number, own in zip(numbers or range(len(planes)), planes, strict=True):
            frame = av.VideoFrame(context.width, context.height, stored)
            for plane, pixels in zip(frame.planes, own, strict=True):
                plane.update(
                    np.pad(pixels, [(0, 0), (0, plane.line_size // pixels.itemsize - plane.width)])
                )
            frame.pts, frame.time_base = number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_pillow_shows_it(tmp_path, orientation):
    tag = (274, "H", 1, orientation, False)
    tifffile.imwrite(path := tmp_path / "v.tif", FRAMES, extratags=[tag])
    with path.open("rb") as file, Image.open(file) as image:
        np.testing.assert_array_equal(read(path)[0][0], ImageOps.exif_transpose(image))


def test_movies_keep_their_counts(tmp_path):
    colour, ten = np.full((16, 24), 512, np.uint16), FRAMES // 4
    write_movie(tmp_path / "a.mkv", [(f, colour, colour) for f in ten], "yuv420p10le")
    np.testing.assert_array_equal(read(tmp_path / "a.mkv")[0], ten)
    write_movie(tmp_path / "b.mkv", [(f, f, f) for f in FRAMES], "gbrp12le")
    np.testing.assert_array_equal(read(tmp_path / "b.mkv")[0], FRAMES)
    split = [np.uint8([0 * f, f % 256, f // 256]) for f in FRAMES]
    write_movie(tmp_path / "librir.mp4", split, "yuv444p", "libx264")
    np.testing.assert_array_equal(read(tmp_path / "librir.mp4")[0], FRAMES)


def test_a_movie_is_turned_as_a_player_shows_it(tmp_path):
    write_movie(tmp_path / "v.mov", FRAMES[:, None].byteswap(), "gray16be", "png", turn=90)
    np.testing.assert_array_equal(read(tmp_path / "v.mov")[0], np.rot90(FRAMES, axes=(1, 2)))


@pytest.mark.parametrize(
    ("suffix", "rate", "dropped"),
    [
        ("mkv", 600, []),
        ("mkv", 3000, []),
        ("mkv", 300, [20]),
        ("mkv", 1000, [20]),
        ("mov", 600, []),
        ("avi", 600, [20]),
    ],
)
def test_coarse_stamps_give_the_true_rate_and_only_true_drops(tmp_path, suffix, rate, dropped):
    numbers, path = np.delete(np.arange(61), dropped), tmp_path / f"v.{suffix}"
    coding = ("gray16be", "png") if suffix == "mov" else ("gray16le", "ffv1")
    base = Fraction(1, 1000) if suffix == "mov" else None
    write_movie(path, [FRAMES[:1]] * len(numbers), *coding, rate, numbers.tolist(), base)
    np.testing.assert_allclose(read(path)[1].times, numbers / rate, rtol=1e-4)
    np.testing.assert_allclose(read(path, 100)[1].times, numbers / 100)


def test_the_measured_cine_has_the_cameras_rate_and_pixels(measured):
    path = measured / "video" / "phantom.cine"
    frames, video = read(path)
    # As pims reads it: the settings say 90,000 frames/s, but the stamps a tenth of that.
    assert np.diff(video.times) == pytest.approx(1 / 9000, rel=0.01)
    # The file ends with its last frame, whose rows its settings say to show from the top.
    last = np.frombuffer(path.read_bytes()[-frames[0].nbytes :], "<u2").reshape(256, 256)
    np.testing.assert_array_equal(frames[14], last)


def test_numpy_stacks_beside_a_mask(tmp_path):
    np.save(tmp_path / "v.npy", FRAMES.astype(">u2"))
    np.save(tmp_path / "last.npy", np.asfortranarray(FRAMES.transpose(1, 2, 0)))
    np.save(tmp_path / "mask.npy", FRAMES[0])
    np.save(tmp_path / "w_masks.npy", FRAMES)
    write_stack(tmp_path / "w.h5", FRAMES)
    assert list(find_videos([tmp_path], "videos")) == ["last", "v", "w"]
    np.testing.assert_array_equal(read(tmp_path / "v.npy")[0], FRAMES)
    np.testing.assert_array_equal(read(tmp_path / "last.npy", time_axis="last")[0], FRAMES)
    np.save(tmp_path / "pickle.npy", np.empty((2, 2, 2), object))
    with pytest.raises(InputError, match=r"pickle\.npy"):
        read(tmp_path / "pickle.npy")


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("f4", {}),
        ("i2", {"_Unsigned": "true"}),
        ("i2", {"scale_factor": 0.5, "add_offset": 273.0, "valid_min": np.int16(0)}),
        ("u2", {"missing_value": np.uint16(0)}),
    ],
)
def test_netcdf_video_is_decoded_as_its_library_does(tmp_path, kind, attributes):
    with netCDF4.Dataset(path := tmp_path / "v.nc", "w") as file:
        for name, size in zip(("time", "y", "x"), FRAMES.shape, strict=True):
            file.createDimension(name, size)
        clock = file.createVariable("time", "f8", "time")
        clock[:], clock.units = 3 + np.arange(8) / 100 / 86400, "days since 2020-01-01"
        frames, written = file.createVariable("v", kind, ("time", "y", "x")), 8 if attributes else 7
        frames[:written] = (FRAMES[:written] // 64 * 1024).astype(kind)
        frames.setncatts(attributes)
    with netCDF4.Dataset(path) as file:
        expected = file["v"][:].astype(float).filled(np.nan)
    found, video = read(path)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal([each.pixels for each in read_live(path)], expected)
    np.testing.assert_allclose(video.times, np.arange(8) / 100, atol=1e-9)


def test_saturated_counts_are_no_default_fill_but_an_unwritten_frame_is(tmp_path):
    saturated = np.where(FRAMES[:7] > 2000, 65535, FRAMES[:7])
    with netCDF4.Dataset(tmp_path / "v.nc", "w") as file:
        axes = [file.createDimension(*each) for each in zip("fyx", FRAMES.shape, strict=True)]
        file.createVariable("v", "u2", axes)[:7] = saturated
    np.testing.assert_array_equal(read(tmp_path / "v.nc")[0], [*saturated, 0 * FRAMES[0]])


@pytest.mark.parametrize("is_virtual", [True, False])
def test_frames_in_another_file_are_read_and_its_loss_is_named(tmp_path, is_virtual):
    with h5py.File(tmp_path / "part1.h5", "w") as file:
        file["data"] = FRAMES
    with h5py.File(path := tmp_path / "v.h5", "w") as file:
        file["cam/time"] = np.arange(8) / 50
        if is_virtual:
            layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
            layout[:] = h5py.VirtualSource("part1.h5", "data", FRAMES.shape)
            file.create_virtual_dataset("cam/frames", layout)
        else:
            file["cam/frames"] = h5py.ExternalLink("part1.h5", "data")
    frames, video = read(path)
    np.testing.assert_equal((frames, video.times), (FRAMES, np.arange(8) / 50))
    (tmp_path / "part1.h5").unlink()
    with pytest.raises(InputError, match=r"part1\.h5, which is missing"):
        read(path)


def test_a_soft_link_does_not_part_the_frames_from_their_clock(tmp_path):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file["data/data"] = h5py.SoftLink("/instrument/detector/data")
        file["instrument/detector/data"], file["instrument/detector/time"] = (
            FRAMES,
            np.arange(8) / 50,
        )
    assert read(tmp_path / "v.h5")[1].times[-1] == 7 / 50


def test_12_bits_at_an_offset_with_time_last(tmp_path):
    kind = h5py.h5t.STD_U16LE.copy()
    kind.set_precision(12), kind.set_offset(4)
    with h5py.File(tmp_path / "v.h5", "w") as file:
        space = h5py.h5s.create_simple((32, 48, 8))
        h5py.Dataset(h5py.h5d.create(file.id, b"v", kind, space))[:] = FRAMES.transpose(1, 2, 0)
    np.testing.assert_array_equal(read(tmp_path / "v.h5", time_axis="last")[0], FRAMES)


def test_matlabs_frames_are_upright(tmp_path):
    with h5py.File(path := tmp_path / "v.mat", "w", userblock_size=512) as file:
        file["v"] = FRAMES.transpose(1, 2, 0).T
        file["v"].attrs["MATLAB_class"] = np.bytes_("uint16")
    np.testing.assert_array_equal(read(find_videos([tmp_path], "videos")["v"])[0], FRAMES)
    np.testing.assert_array_equal(read(path, transpose=False)[0], FRAMES.swapaxes(1, 2))


@pytest.mark.parametrize("kind", ["original", "copy", "photron"])
def test_w7x_frames_lie_at_their_place_on_the_sensor(tmp_path, kind):
    write_edicam(path := tmp_path / "v.h5", FRAMES if kind == "copy" else FRAMES.swapaxes(1, 2))
    edicam = {"X Start": 600, "Y Start": 200, "X Len": 48, "Y Len": 32}
    settings = {f"ROIP/ROIP1/{key}": value for key, value in edicam.items()}
    with h5py.File(path, "a") as file:
        for key, value in ({"X pos": 600, "Y pos": 200} if kind == "photron" else settings).items():
            file[f"Settings/{key}"] = [value]
    (frames, video), last = read(path), read_live(path)[-1]
    np.testing.assert_equal((frames, last.pixels), (FRAMES, FRAMES[-1]))
    assert video.offset == last.offset == (600, 200)


@pytest.mark.parametrize("step", [1.0, 10.0])
def test_a_clock_in_milliseconds_is_refused_until_its_unit_is_given(tmp_path, step):
    with h5py.File(path := tmp_path / "v.h5", "w") as file:
        file["v"], file["time"] = FRAMES, step * np.arange(8)
    for reader in (read, read_live):
        with pytest.raises(InputError, match=r"Set video\.time_unit"):
            reader(path)
    assert read(path, time_unit="ms")[1].times[1] == step / 1000


@pytest.mark.parametrize(
    ("first_id", "first_name", "listed"), [(1, 0, 2), (0, 1, 2), (0, 0, 2), (1, 1, 8)]
)
def test_cocos_frames_turned_boxes_and_boxes_without_a_track(
    tmp_path, first_id, first_name, listed
):
    images = [
        {"id": k, "frame_id": first_id + k, "file_name": f"v/{first_name + k:06d}.png"}
        for k in range(listed)
    ]
    turned = {"bbox": [30, 17, 20, 6], "attributes": {"rotation": 90, "track_id": -1}}
    far = {"bbox": [900, 17, 20, 6], "track_id": -1}
    notes = [{"image_id": k, "category_id": 1, **box} for k, box in enumerate([turned, far])]
    coco = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "hot_spot"}]}
    (tmp_path / "v.json").write_text(json.dumps(coco))
    write_stack(tmp_path / "v.h5", FRAMES)
    rows = read_labels([tmp_path / "v.json"], {"v": tmp_path / "v.h5"})["v"]
    assert rows[["frame", "x0", "y0", "x1", "y1"]].to_numpy().tolist() == [
        [0, 37, 10, 43, 30],
        [1, 900, 17, 920, 23],
    ]
    assert rows["object"].is_unique


def test_a_row_of_totals_is_no_video(tmp_path):
    text = "video,frame,track,x0,y0,x1,y1,label\nv,1,1,2,2,9,9,hot_spot\nTotal,1,1,2,2,9,9,\n"
    (tmp_path / "labels.csv").write_text(text)
    assert list(read_all_labels([tmp_path / "labels.csv"], {})) == ["v"]


def test_names_that_could_leak_a_discharge_across_a_split(project):
    assert discharge_of("shot030421_rba") == discharge_of("rbb_30421") == "30421"
    assert [discharge_of(f"{n}_20230412_10ms") for n in (58123, 58124)] == ["58123", "58124"]
    for name in ("shot_1_30421", "IR_20230412_01_58123"):
        with pytest.raises(InputError, match="Several numbers"):
            refuse_ambiguous(name, None)
    for name in ("rbb_5000fps_30421", "rba_1000fps_30421"):
        write_stack(project.folder / f"{name}.h5", FRAMES)
    assert "Several numbers in 'rba" in project.configure(videos="*.h5").refused("hotspot train")


def test_a_very_long_name_fails_no_other_video(project):
    frames = counts(wall(12) + spot(150, 120))
    for name in ("short", "я" * 100, "x" * 252):
        write_stack(project.folder / f"{name}.h5", frames)
    project.configure(videos="*.h5", frame_rate=100, classify={"clips": True})
    result = project.invoke("hotspot classify --online")
    assert result.exit_code, result.stderr
    assert "too long" in result.stderr
    assert {path.stem for path in (project.output / "clips").iterdir()} == {"short", "я" * 100}
