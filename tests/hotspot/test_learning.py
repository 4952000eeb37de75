import pandas as pd
import pytest
import torch
from torchvision.models import resnet50

from fusiontool.hotspot.labels.matching import match_labels
from fusiontool.hotspot.labels.read import read_labels
from fusiontool.hotspot.learning.device import Compute, choose_compute
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.inference import FrozenLayers, as_images
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.hotspot.learning.weights import read_tensors
from fusiontool.runtime.errors import InputError
from tests.hotspot.scenes import arc, spot, wall

HEADER = "video,frame,track,x0,y0,x1,y1,label\n"


@pytest.mark.parametrize(
    ("compute", "tolerance"),
    [(Compute(torch.device("cpu"), torch.float32), 1e-4), (choose_compute("auto", None), 0.05)],
)
def test_fast_features_match_torchvisions(compute, tolerance):
    weights = locate_weights(None)
    reference = resnet50().eval()
    reference.load_state_dict(read_tensors(weights))
    reference.fc = torch.nn.Identity()
    images = as_images(((wall(3) + arc() + spot(250, 150)) / 4095)[:, 80:304, 130:354])
    network = Network.pretrained(weights, seed=0)
    found = FrozenLayers(network.trunk, network.last_block, compute=compute)(images).float()
    with torch.no_grad():
        expected = reference(images)
    assert (found - expected).norm() / expected.norm() < tolerance


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save({"fc.weight": torch.zeros(3)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=r"other\.pth"):
        Network.pretrained(tmp_path / "other.pth", seed=0)


def test_labels_reach_tracks_by_overlap_not_by_number(tmp_path):
    rows = [f"v.h5,{k},7,10,10,300,200,No Hot Spot" for k in range(10)]
    rows += [f"v.h5,{k},0,100,100,110,110,hot_spot" for k in range(10)]
    rows += ["v.h5,3,2,400,400,420,420,2"]
    (tmp_path / "labels.csv").write_text(HEADER + "\n".join(rows))
    boxes = {0: (14, 12, 280, 190), 1: (98, 97, 113, 112), 2: (50, 50, 56, 56)}
    detections = pd.DataFrame(
        [(track, k, *box) for track, box in boxes.items() for k in range(2, 12)],
        columns=["track", "frame", "x0", "y0", "x1", "y1"],
    )
    matches = match_labels(
        detections, read_labels([tmp_path / "labels.csv"], {"v": tmp_path / "v.h5"})["v"]
    )
    assert matches.tracks["label"].to_dict() == {0: "no_hot_spot", 1: "hot_spot"}
    assert matches.objects["tracks"].to_dict() == {"7": 1, "0": 1, "2": 0}


def matched(tracks, objects):
    """Both are lists of a box and its frames; objects have their label in front."""
    columns = ["frame", "x0", "y0", "x1", "y1"]
    found = [(n, k, *box) for n, (box, frames) in enumerate(tracks) for k in frames]
    rows = [
        (str(n), label, k, *box) for n, (label, box, frames) in enumerate(objects) for k in frames
    ]
    tables = (
        pd.DataFrame(found, columns=["track", *columns]),
        pd.DataFrame(rows, columns=["object", "label", *columns]),
    )
    return match_labels(*tables).tracks["label"].to_dict()


def test_a_box_around_a_row_of_glints_labels_them_but_an_arcs_box_labels_only_the_arc():
    glints = [((x, x, x + 6, x + 6), range(9)) for x in (0, 20, 40)]
    row = [("no_hot_spot", (0, 0, 46, 46), range(9))]
    assert matched(glints, row) == dict.fromkeys(range(3), "no_hot_spot")
    assert matched([((0, 0, 44, 46), range(9)), *glints], row) == {0: "no_hot_spot"}


def test_a_track_in_which_a_hot_spot_merged_with_a_reflection_is_a_hot_spot():
    objects = [
        ("no_hot_spot", (0, 0, 30, 30), range(90)),
        ("hot_spot", (8, 8, 32, 32), range(60, 90)),
    ]
    assert matched([((0, 0, 30, 30), range(90))], objects) == {0: "hot_spot"}
    assert matched([((100, 0, 130, 30), range(90))], objects) == {}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("v,1,0,0,0,5,5,warm", "data row 2: the label 'warm'"),
        ("v,1,0,0,0,5,5,anomaly", "data row 2: this track had another label"),
        ("v,1,0,9,0,5,5,hot_spot", "data row 2: x1 and y1 must exceed"),
        ("v,0.5,0,0,0,5,5,hot_spot", "data row 2: 'frame' is not a whole number"),
        ("v,1,0,0,,5,5,hot_spot", "data row 2: the frame or a corner is empty"),
    ],
)
def test_faulty_labels_are_refused_by_row(tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"{HEADER}v,0,0,0,0,5,5,hot_spot\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_labels([tmp_path / "labels.csv"], {"v": tmp_path / "v.h5"})
