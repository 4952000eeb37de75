"""The labelling page in a real browser, and what `classify` draws."""

import json
import re
import time

import av
import h5py
import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.reports.portraits import Footage
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.tables.read import read_table
from tests.hotspot.scenes import (
    LABEL_COLUMNS,
    counts,
    spot,
    timed_scene,
    wall,
    write_edicam,
    write_stack,
)


class ReviewPage:
    def __init__(self, browser, project):
        self.browser, self.project = browser, project
        self.downloads = project.folder / "downloads"
        options = {"behavior": "allow", "downloadPath": str(self.downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", options)

    def open(self, *flags):
        self.project.run(" ".join(["hotspot review", *flags]))
        self.browser.get((self.project.output / "review.html").as_uri())
        return self

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def rows(self):
        """Each row's video, track number and label, from the top."""
        rows = self.browser.execute_script(
            "return [...document.querySelectorAll('#rows .row')]"
            ".map(row => ['.name', 'b'].map(part => row.querySelector(part).textContent))"
        )
        names = [re.match(r"(.*)\ntrack (\d+)", name) for name, _ in rows]
        return [(name[1], int(name[2]), row[1]) for name, row in zip(names, rows, strict=True)]

    def save(self):
        self.press("s")
        file, deadline = self.downloads / "labels.csv", time.monotonic() + 30
        while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert [line for line in self.browser.get_log("browser") if line["level"] == "SEVERE"] == []
        return pd.read_csv(file.replace(self.project.folder / "labels.csv"), dtype={"track": str})


def true_label(truth, tracks, video, track):
    """The class of the drawn object that is nearest to a track where it ends."""
    last = tracks[(tracks.video == video) & (tracks.track == track)].iloc[-1]
    there = truth[(truth.video == video) & (truth.frame == last.frame)]
    return there.label[np.hypot(there.x0 - last.x0, there.y0 - last.y0).idxmin()]


def test_from_unlabelled_videos_to_a_classified_one(project, browser):
    rows = []
    for shot, folder in enumerate(["train"] * 5 + ["new"]):
        (project.folder / folder).mkdir(exist_ok=True)
        frames, labels = timed_scene(f"shot{3040 + shot}", light_seed=shot, seed=shot)
        write_edicam(project.folder / folder / f"shot{3040 + shot}.h5", frames)
        rows += labels
    truth = pd.DataFrame(rows, columns=LABEL_COLUMNS)
    project.configure(videos="train", labels="labels.csv").run("hotspot extract")
    tracks, page = pd.read_csv(project.output / "tracks.csv"), ReviewPage(browser, project).open()
    wanted = [true_label(truth, tracks, video, track) for video, track, _ in page.rows()]
    page.press(*(label[0] for label in wanted[:30]), "a", "u")
    browser.refresh()
    assert page["progress"].text == f"30 of {len(wanted)} labelled, not yet saved"
    page.press(*(label[0] for label in wanted[30:-2]))
    saved = page.save()
    assert list(saved) == LABEL_COLUMNS
    by_track = saved.groupby(["video", saved.track.astype(int)]).label.first().to_dict()
    assert by_track == {
        row[:2]: label for row, label in zip(page.rows(), wanted[:-2], strict=False)
    }

    project.run("hotspot train", "train.holdout=0")
    found = json.loads((project.output / "metrics.json").read_text())["detector"]
    assert {name: found[name]["tracks"] for name in found} == pd.Series(
        wanted[:-2]
    ).value_counts().to_dict()
    project.run("hotspot classify", "train.holdout=0", "classify.videos=new")
    boxes = pd.read_csv(project.output / "boxes.csv")
    hot = boxes[boxes.label == "hot_spot"].track.unique()
    assert [true_label(truth, boxes, "shot3045", track) for track in hot] == ["hot_spot"] * 3


def test_suggestions_come_most_doubtful_first_and_count_only_once_accepted(
    project, browser, temporal
):
    project.configure(videos=str(temporal.folder / "new"))
    model = f"--model={temporal.output / 'model'}"
    project.run(f"hotspot classify {model}")
    events = pd.read_csv(project.output / "events.csv").set_index(["video", "track"])
    page = ReviewPage(browser, project).open(model)
    listed = events.loc[[row[:2] for row in page.rows()]]
    confidence = np.array([row[f"p_{row.label}"] for _, row in listed.iterrows()])
    assert (np.diff(confidence) >= 0).all()
    assert page.save().empty

    page.press(Keys.ENTER)
    page["least"].clear()
    page["least"].send_keys("0", Keys.TAB)
    page["video"].send_keys("shot3043_cam1", Keys.ENTER)
    page["accept-all"].click()
    accepted = {listed.index[0], *(key for key in listed.index if key[0] == "shot3043_cam1")}
    saved = page.save()
    labels = saved.groupby(["video", saved.track.astype(int)]).label.first()
    assert labels.to_dict() == events.label[list(accepted)].to_dict()
    browser.refresh()
    page.press("u")
    assert page["progress"].text.startswith("1 of")


def test_existing_labels_survive_and_names_stay_text(project, browser):
    name = '=1+1,"<b>$x_1<!--'
    frames = counts(wall(8) + spot(100, 100, 3000) + spot(300, 100, 2000) + spot(200, 250, 1000))
    write_edicam(project.folder / f"{name}.h5", frames)
    rows = [(name, k, "0", 60.5, 70, 140, 130, "hot_spot") for k in range(8)]
    rows += [(name, k, "1", 260, 70, 340, 130, "hot_spot") for k in range(8)]
    rows += [
        (name, 3, "2", 400, 300, 410, 310, "anomaly"),
        ("</script>", 0, "@a", 0, 0, 5, 5, "hot_spot"),
    ]
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(project.folder / "labels.csv")
    page = ReviewPage(browser, project.configure(videos="*.h5", labels="labels.csv")).open()
    assert [(row[0], row[2]) for row in page.rows()] == [(name, ""), *[(name, "hot spot")] * 2]
    page.press("n", "j", "a")
    assert set(page.save().video) == {f"'{name}", "</script>"}
    table = read_table(project.folder / "labels.csv", LABEL_COLUMNS)
    columns = table.text("track"), table.numbers("x0"), table.text("label")
    new = ("12", pytest.approx(165, abs=5), "no_hot_spot")
    kept = [("2", 400, "anomaly"), ("@a", 0, "hot_spot")]
    objects = sorted({row[0]: row for row in zip(*columns, strict=True)}.values())
    assert objects == [("0", 60.5, "hot_spot"), ("1", 260, "anomaly"), new, *kept]

    # The saved file is now where the page starts, and old edits no longer count.
    text = (project.folder / "labels.csv").read_text()
    (project.folder / "labels.csv").write_text(text.replace("no_hot_spot", "anomaly"))
    assert sorted(row[2] for row in page.open().rows()) == ["anomaly", "anomaly", "hot spot"]


def test_corrections_after_a_save_survive_a_new_page(project, browser):
    frames = counts(wall(8) + spot(100, 100, 3000) + spot(300, 100, 2000) + spot(200, 250, 1000))
    write_edicam(project.folder / "a.h5", frames)
    (project.folder / "labels.csv").write_text(",".join(LABEL_COLUMNS) + "\na,0,9,400,9,420,20,\n")
    page = ReviewPage(browser, project.configure(videos="*.h5", labels="labels.csv")).open()
    page.press("hhhn")
    assert page.save().groupby("track").label.count().to_dict() == {"0": 8, "1": 8, "2": 8, "9": 0}
    page.press("kkk", "a", "x")
    assert [row[2] for row in page.open().rows()] == ["anomaly", "", "hot spot"]
    assert page["progress"].text == "2 of 3 labelled, not yet saved"
    assert page.open("--set=review.tracks=1")["elsewhere"].text.startswith("1 unsaved")


def three_spots(project):
    frames = counts(wall(8) + spot(100, 100, 3000) + spot(300, 100, 2000) + spot(200, 250, 1000))
    write_edicam(project.folder / "shot_anna.h5", frames)
    return project.configure(videos="*.h5", labels="labels.csv")


def test_only_a_deliberate_key_or_click_labels_and_no_save_is_claimed(project, browser):
    page = ReviewPage(browser, three_spots(project)).open()
    page["video"].send_keys("shot_anna")
    page["status"].send_keys("Unlabelled")
    assert page["progress"].text == "0 of 3 labelled"
    page.press(Keys.ESCAPE, "h")
    held = {"type": "keyDown", "key": "h", "autoRepeat": True}
    browser.execute_cdp_cmd("Input.dispatchKeyEvent", held)
    button = browser.find_element("css selector", "button[data-label='2']")
    ActionChains(browser).double_click(button).perform()
    assert [row[2] for row in page.rows()] == ["hot spot", "anomaly", ""]

    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "deny"})
    page.press("s")
    assert page["progress"].text == "2 of 3 labelled, download requested"
    assert [row[2] for row in page.open("--force").rows()] == ["hot spot", "anomaly", ""]


def test_a_cleared_label_does_not_return_through_a_neighbours_boxes(project, browser):
    rows = [("shot_anna", k, "own", 70, 70, 130, 130, "hot_spot") for k in range(8)]
    rows += [("shot_anna", k, "wide", 50, 50, 180, 150, "anomaly") for k in range(8)]
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(project.folder / "labels.csv")
    page = ReviewPage(browser, three_spots(project)).open()
    assert [row[2] for row in page.rows()] == ["", "", "hot spot"]
    page.press("jj", "x")
    page.save()
    browser.execute_script("localStorage.clear()")
    assert [row[2] for row in page.open().rows()] == ["", "", ""]


def test_the_bulk_button_spares_suggested_hot_spots(project, browser, temporal):
    project.configure(videos=str(temporal.folder / "new"))
    page = ReviewPage(browser, project).open(f"--model={temporal.output / 'model'}")
    page["rest-harmless"].click()
    Select(page["suggested"]).select_by_visible_text("Suggested hot spot")
    shown = browser.find_elements("css selector", "#rows .row:not([hidden])")
    assert {row.get_attribute("data-label") for row in shown} == {""}
    assert "no hot spot" in {row[2] for row in page.rows()}


def test_light_is_measured_where_a_track_was_not_detected(project):
    heights = 20 * np.arange(120)
    write_stack(
        path := project.folder / "v.h5",
        counts(wall(120) + heights[:, None, None] * spot(100, 100, 1)),
    )
    project.configure(videos="v.h5", frame_rate=100).run("hotspot extract")
    video = VideoTracks.read(project.output / "tracks" / "v.h5")
    seen = pd.DataFrame({"frame": [40, 80], "x0": 80, "y0": 80, "x1": 120, "y1": 120})
    (portrait,) = Footage(HotspotConfig(output="out"), {"v": path}).of(video, {0: seen}).values()
    assert portrait.frames[[0, -1]].tolist() == [15, 105]
    assert np.ptp(portrait.light - heights[portrait.frames]) < 200
    assert portrait.shown in (40, 80)


def test_the_events_page_says_when_and_names_only_clean_discharges(project, browser):
    hot = (np.arange(60) >= 30)[:, None, None] * spot(100, 100, 2000)
    for shot, frames in ((3001, wall(60) + hot), (3002, wall(60)), (3003, 0 * wall(60))):
        write_edicam(
            project.folder / f"shot{shot}.h5", counts(frames), 10**18 + 10**7 * np.r_[0, 977:1036]
        )
    project.configure(videos="*.h5").run("hotspot classify --online")
    browser.get((project.output / "events.html").as_uri())
    text = browser.find_element("tag name", "body").text
    assert "1 hot spot in 1 of 3 discharges." in text
    assert "Clean: 3002." in text
    (event,) = pd.read_csv(project.output / "events.csv").itertuples()
    (alarm,) = pd.read_csv(project.output / "alarms.csv").itertuples()
    assert f"{event.start_time:.2f} s\nto 10.35 s" in text
    assert f"{alarm.time:.2f} s\nafter {alarm.time - event.start_time:.2f} s" in text


def test_classify_draws_clips_and_maps_in_the_sensors_pixels_and_writes_coco(project, temporal):
    # Seeds 1 and 5 have their hot spots in one place. The second films a part of the sensor.
    for shot, seed, left in ((3050, 1, 0), (3051, 5, 40), (3052, 2, 0)):
        path = project.folder / f"shot{shot}_cam7.h5"
        write_edicam(path, timed_scene("", light_seed=shot, seed=seed)[0][:, :, left:])
        with h5py.File(path, "a") as file:
            file["Settings/ROIP/ROIP1/X Start"] = left
    project.configure(videos=".", classify={"clips": True, "coco": True})
    command = f"hotspot classify --online --model={temporal.output / 'model'}"
    assert project.run(command)["maps"] == ["maps/CAM7.png"]
    sites = pd.read_csv(project.output / "recurrence.csv")
    assert sites.discharges.tolist() == [2, 2, 2, 1, 1, 1]
    assert ((sites.x0 + sites.x1) / 2).tolist() == pytest.approx([205] * 3 + [300] * 3, abs=2)
    assert set(sites.seen_in[:3]) == {"3050 3051"}

    boxes = pd.read_csv(project.output / "boxes.csv")
    coco = json.loads((project.output / "boxes.coco.json").read_text())
    assert len(coco["annotations"]) == len(boxes)
    with av.open(str(project.output / "clips" / "shot3050_cam7.mp4")) as clip:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in clip.decode(video=0)]
    assert len(frames) == 50
    last = boxes[(boxes.video == "shot3050_cam7") & (boxes.frame == 49)]
    for box in last.itertuples():
        x0, y0, x1, y1 = (round(1.28 * edge) for edge in (box.x0, box.y0, box.x1, box.y1))
        red, _, blue = frames[49][y0 - 3 : y1 + 4, x0 - 3 : x1 + 4].mean(axis=(0, 1))
        assert (red > blue) == (box.label == "hot_spot")
    assert project.run(command)["skipped"]
    project.run(command, "train.names=(?P<camera>shot)", "classify.clips=false")
    assert [path.name for path in (project.output / "maps").iterdir()] == ["shot.png"]
