"""Labels as tables, as the thesis's JSON and as COCO."""

import json

import pandas as pd
import pytest

from fusiontool.hotspot.labels.read import read_labels
from fusiontool.runtime.errors import InputError
from tests.hotspot.scenes import LABEL_COLUMNS, write_stack
from tests.hotspot.test_containers import DEEP, write_images

VIDEO = "20181018.040"
# A steady spot that jitters, and debris that passes it.
ROWS = [(VIDEO, k, 0, 100, 50, 120 + k % 2, 70, "hot_spot") for k in range(2, 12)]
ROWS += [(VIDEO, k, 1, 30 * k, 90, 30 * k + 20, 95, "anomaly") for k in range(3, 8)]
TABLE = pd.DataFrame(ROWS, columns=LABEL_COLUMNS)


@pytest.fixture
def read(tmp_path):
    def read(content, name="labels.csv", source=f"{VIDEO}.h5", **words):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        rows = read_labels([tmp_path / name], {VIDEO: tmp_path / source}, words)[VIDEO]
        objects = rows.dropna(subset="label").groupby("object")[
            ["frame", "x0", "y0", "x1", "y1", "label"]
        ]
        return sorted(group.to_numpy().tolist() for _, group in objects)

    return read


EXPECTED = sorted([[row[1], *row[3:]] for row in ROWS if row[2] == track] for track in (0, 1))


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(),
        "\ufeffLabels\r\n\r\n" + TABLE.astype({"x0": float}).to_csv(sep=";", decimal=",").upper(),
        TABLE.assign(video=20181018.04).to_csv(sep=";", decimal=","),
        TABLE.assign(video=f"D:\\films\\{VIDEO}.h5", label=TABLE.track + 1.0).to_csv(),
        TABLE.assign(label=TABLE.label.mask(TABLE.track.duplicated())).to_csv(),
        TABLE.to_csv(index=False) + f"{VIDEO},3,9,0,0,5,5,\n",
    ],
    ids=["plain", "spreadsheet", "id as a number", "path and digits", "label once", "unlabelled"],
)
def test_tables_as_people_save_them(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize("end", [200, 30])
def test_the_thesis_json_loses_the_boxes_repeated_after_a_track_was_lost(read, end):
    rows = [[*row[1:7], row[2] + 1] for row in ROWS]
    for last in (rows[9], rows[-1]):
        rows += [[frame, *last[1:]] for frame in range(last[0] + 1, min(last[0] + 51, end))]
    steady = [[frame, 2, 5, 5, 9, 9, 0] for frame in range(end)]
    found = read(rows + steady, f"{VIDEO}.h5.json")
    assert (len(found[0]), found[1:]) == (end, EXPECTED)


def coco(image, note=lambda row: {}, **more):
    return {
        "images": [{"id": 100 + frame, **image(frame)} for frame in range(12)],
        "categories": [{"id": 4, "name": "Hot Spot"}, {"id": 9, "name": "UFO"}],
        "annotations": [
            {"image_id": 100 + k, "category_id": 4 + 5 * track, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            | note(track)
            for _, k, track, x0, y0, x1, y1, _ in ROWS
        ],
        **more,
    }


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (
            coco(
                lambda k: {"video_id": 3, "frame_id": k},
                lambda track: {"instance_id": track},
                videos=[{"id": 3, "name": f"{VIDEO}.mp4"}],
            ),
            "coco.json",
        ),
        (
            coco(
                lambda k: {"file_name": f"frame_{k:06d}.PNG"},
                lambda track: {"attributes": {"track_id": track}},
            ),
            f"{VIDEO}.json",
        ),
        (coco(lambda k: {"file_name": f"{VIDEO}/{k}.png"}), "coco.json"),
        (coco(lambda k: {"file_name": f"images/{VIDEO}_{k:04d}_png.rf.9c1e17.jpg"}), "coco.json"),
    ],
    ids=["video keys", "CVAT", "no tracks, folder", "no tracks, prefix"],
)
def test_coco_as_tools_write_it(read, content, name):
    assert read(content, name, UFO="anomaly") == EXPECTED
    with pytest.raises(InputError, match=r"annotation 11: the label 'UFO' .* label_names"):
        read(content, name)


def test_coco_on_images_that_count_from_one(read, tmp_path):
    write_images(tmp_path / VIDEO, DEEP[:12])
    content = coco(lambda k: {"file_name": f"{VIDEO}/cam2_{k + 1}.png"})
    assert read(content, "coco.json", VIDEO, UFO="anomaly") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[[1, 2", "as JSON"),
        ([[1, 0, 0, 0, 5, 5]], "row 1: this is not"),
        ([[1, 0, 0, 0, 5, "wide", 1]], "row 1: the frame or a corner is empty"),
        ({"a": 1, "b": 2}, "neither COCO nor"),
        ({"annotations": []}, "'images' is missing"),
        (coco(lambda k: {"file_name": "wall.png"}), "'wall.png' has no frame_id"),
    ],
)
def test_faulty_json_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, f"{VIDEO}.json")


def test_export_writes_coco_that_reads_back(project, read):
    write_stack(project.folder / f"{VIDEO}.h5", DEEP)
    TABLE.to_csv(project.folder / "labels.csv")
    project.configure(videos="*.h5", labels="labels.csv").run("hotspot export")
    written = json.loads((project.output / "labels.coco.json").read_text())
    assert written["annotations"][0]["bbox"] == [100, 50, 20, 20]
    assert (written["images"][0]["width"], written["images"][0]["height"]) == (500, 360)
    assert read(written, "coco.json") == EXPECTED
    written["images"][0]["width"] = 640
    (project.folder / "resized.json").write_text(json.dumps(written))
    assert "640 x 360 pixels, but" in project.refused("hotspot export", "labels=resized.json")
    TABLE.to_csv(project.folder / "copy.csv")
    assert "Both" in project.refused("hotspot export", "labels=[labels.csv,copy.csv]")
