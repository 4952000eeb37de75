"""The same frames in every container that users have."""

from fractions import Fraction

import av
import cv2
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.hotspot.scenes import counts, line, spot, wall, write_edicam, write_stack

BOX = ["frame", "track", "x0", "y0", "x1", "y1"]


def scene():
    frames = wall(24) + spot(150, 120)
    for step in range(12):
        frames[4 + step] += line((100 + 28 * step, 250), (122 + 28 * step, 250), 2500)
    return frames


DEEP, BYTES = counts(scene()), counts(scene() / 16, bits=8)


def write_images(path, frames, suffix=".png", numbers=None):
    path.mkdir()
    for number, frame in zip(numbers or range(1, len(frames) + 1), frames, strict=True):
        cv2.imwrite(str(path / f"cam2_{number}{suffix}"), frame)


def write_movie(path, frames, codec, stored, stamps=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 50, options)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames.shape[1:], stored
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(
                pixels, "gray" if pixels.itemsize == 1 else "gray16le"
            )
            frame.pts, frame.time_base = stamp, Fraction(1, 50)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_gif(path, frames):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest)


def tracks(project, *overrides, columns=BOX):
    project.configure(videos="videos").run("hotspot extract", *overrides)
    table = pd.read_csv(project.output / "tracks.csv", dtype={"video": str})
    return {name: rows[columns].to_numpy().tolist() for name, rows in table.groupby("video")}


@pytest.fixture
def folder(project):
    (project.folder / "videos").mkdir()
    return project.folder / "videos"


def test_each_container_of_12_bit_frames_gives_the_same_tracks(project, folder):
    write_stack(folder / "plain.h5", DEEP)
    write_stack(folder / "zstd.h5", DEEP, chunks=(5, 64, 64), **hdf5plugin.Zstd())
    write_stack(folder / "float.h5", DEEP.astype("f8"))
    write_stack(folder / "unit_range.h5", DEEP / np.float32(4096))
    write_edicam(folder / "edicam.h5", DEEP)
    write_images(folder / "20181018.040", DEEP)
    write_images(folder / "tiffs", DEEP, ".TIF")
    write_images(folder / "float_tiffs", DEEP.astype("f4"), ".tiff")
    cv2.imwritemulti(str(folder / "pages.tif"), list(DEEP))
    write_movie(folder / "ffv1.avi", DEEP, "ffv1", "gray16le")
    found = tracks(project)
    assert set(found) == {path.name if path.is_dir() else path.stem for path in folder.iterdir()}
    assert len(found["plain"]) == 24 + 12
    assert found == dict.fromkeys(found, found["plain"])


def test_each_container_of_8_bit_frames_gives_the_same_tracks(project, folder):
    write_stack(folder / "plain.h5", BYTES)
    write_gif(folder / "plain.gif", BYTES[:5])
    write_gif(folder / "gif.gif", BYTES)
    write_images(folder / "colour", np.stack([BYTES] * 3, axis=-1))
    write_movie(folder / "raw.avi", BYTES, "rawvideo", "bgr24")
    write_movie(folder / "lossless.mp4", BYTES, "libx264", "yuvj420p", qp="0")
    found = tracks(project, columns=[*BOX, "flux"])
    assert len(found) == 5
    assert found == dict.fromkeys(found, found["plain"])


def test_a_lossy_movie_gives_nearly_the_same_tracks_at_its_own_rate_or_the_configs(project, folder):
    write_stack(folder / "plain.h5", BYTES)
    write_movie(folder / "lossy.mp4", BYTES, "libx264", "yuv420p", crf="12")
    found = tracks(project, columns=[*BOX, "time"])
    np.testing.assert_allclose(
        np.array(found["lossy"])[:, :6], np.array(found["plain"])[:, :6], atol=2
    )
    assert found["lossy"][-1][-1] == 23 / 50
    assert tracks(project, "frame_rate=100", columns=["time"])["lossy"][-1] == [0.23]


def test_the_measured_gif_gives_the_tracks_of_its_stack(project, folder, measured):
    for suffix in ("gif", "h5"):
        (folder / f"{suffix}.{suffix}").symlink_to(measured / "video" / f"mast_discharge.{suffix}")
    found = tracks(project)
    assert found["gif"] == found["h5"]


def test_debris_keeps_its_track_across_dropped_frames(project, folder):
    kept = [*range(8), *range(11, 24)]
    write_edicam(folder / "edicam.h5", DEEP[kept], 10**18 + 10**7 * np.array(kept))
    write_images(folder / "images", DEEP[kept], numbers=kept)
    write_movie(folder / "movie.avi", DEEP[kept], "ffv1", "gray16le", kept)
    found = tracks(project, "frame_rate=100", columns=[*BOX, "time"])
    assert found == dict.fromkeys(found, found["edicam"])
    table = pd.DataFrame(found["edicam"], columns=[*BOX, "time"])
    assert table.groupby("track").size().tolist() == [21, 9]
    assert table[table.frame == 8].time.tolist() == [0.11, 0.11]
    summary = project.run("hotspot extract", "frame_rate=100")
    assert [video["dropped_frames"] for video in summary["videos"].values()] == [3, 3, 3]


@pytest.mark.parametrize("frames", [300, 500])
def test_a_stack_whose_picture_persists_along_its_last_axis_needs_a_key(project, folder, frames):
    noise = np.random.default_rng(0).normal(0, 20, (frames, 200, 250))
    video = counts(scene()[0, :200, :250] + noise)
    write_stack(folder / "video.h5", video)
    assert tracks(project)
    write_stack(folder / "video.h5", video.transpose(1, 2, 0))
    assert "Set video.time_axis" in project.refused("hotspot extract")


def test_a_small_spot_on_a_plain_wall_shows_that_time_may_be_last(project, folder):
    video = np.random.default_rng(0).normal(600, 20, (128, 128, 128))
    video[51:59, 61:69] += 2000
    write_stack(folder / "video.h5", counts(video))
    assert "Set video.time_axis" in project.configure(videos="videos").refused("hotspot extract")


def test_frames_count_before_a_preview_and_stacks_are_no_frames(project, folder):
    write_images(folder / "shot7", DEEP)
    write_gif(folder / "shot7" / "preview.gif", BYTES[:3])
    assert list(project.configure(videos="videos/shot7").run("hotspot extract")["videos"]) == [
        "shot7"
    ]
    for name in ("shot1.tif", "shot2.tif"):
        cv2.imwritemulti(str(folder / name), list(DEEP[:4]))
    cv2.imwrite(str(folder / "mask.png"), BYTES[0])
    assert list(tracks(project)) == ["shot1", "shot2", "shot7"]


def test_a_glob_of_images_is_their_folder_and_a_changed_image_is_noticed(project, folder):
    write_images(folder / "shot7", DEEP)
    project.configure(videos="videos/shot7/*.png")
    assert list(project.run("hotspot extract")["videos"]) == ["shot7"]
    assert project.run("hotspot extract")["skipped"]
    cv2.imwrite(str(folder / "shot7" / "cam2_5.png"), DEEP[0])
    assert not project.run("hotspot extract")["skipped"]
    assert "Name the folder" in project.refused("hotspot extract", "videos=videos/shot7/*_1*.png")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("size", "Frame 4 of"),
        ("broken", "cam2_5.png as an image"),
        ("cameras", "mixes several series"),
        ("kinds", "cam#_#.png, dark#.png"),
    ],
)
def test_a_faulty_image_folder_is_refused(project, folder, fault, message):
    write_images(images := folder / "shot7", DEEP[:6])
    names = {"cameras": ["cam3_1", "cam3_2"], "kinds": ["dark1", "dark2"]}.get(fault, ["cam2_5"])
    for name in names:
        cv2.imwrite(str(images / f"{name}.png"), DEEP[0, : 100 if fault == "size" else None])
    if fault == "broken":
        (images / "cam2_5.png").write_bytes(b"")
    assert message in project.configure(videos="videos").refused("hotspot extract")


@pytest.mark.parametrize(("name", "codec"), [("cut.avi", "ffv1"), ("cut.mp4", "libx264")])
def test_a_movie_that_is_cut_short_is_refused(project, folder, name, codec):
    write_movie(folder / name, BYTES, codec, "yuv420p")
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    assert name in project.configure(videos="videos").refused("hotspot extract")


def test_a_movie_cannot_make_ffmpeg_open_another_file(project, folder):
    write_movie(folder / "other.mkv", BYTES, "ffv1", "gray")
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    assert "as a movie" in project.configure(videos="videos/list.mp4").refused("hotspot extract")


def test_offsets_are_recorded_and_leave_boxes_in_the_frame(project, folder):
    write_edicam(folder / "whole.h5", DEEP)
    write_edicam(folder / "part.h5", DEEP)
    with h5py.File(folder / "part.h5", "a") as file:
        file["Settings/ROIP/ROIP1/X Start"], file["Settings/ROIP/ROIP1/Y Start"] = [320], [128]
    found = tracks(project)
    assert found["part"] == found["whole"]
    with h5py.File(project.output / "tracks" / "part.h5") as file:
        assert file.attrs["offset"].tolist() == [320, 128]
