import numpy as np
import pandas as pd
import pytest

from tests.conftest import Project
from tests.hotspot.scenes import LABEL_COLUMNS, timed_scene, write_edicam


@pytest.fixture
def extract(project):
    def extract(frames, **keys):
        write_edicam(project.folder / "video.h5", frames)
        project.configure(videos="video.h5", **keys).run("hotspot extract")
        return pd.read_csv(project.output / "tracks.csv")

    return extract


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """A default model from two cameras of three discharges, with a fourth left to classify."""
    project, rows = Project(tmp_path_factory.mktemp("temporal")), []
    for folder in ("train", "new"):
        (project.folder / folder).mkdir()
    for shot, camera in np.ndindex(4, 2):
        name = f"shot{3040 + shot}_cam{camera}"
        frames, labels = timed_scene(name, light_seed=shot, seed=2 * shot + camera)
        write_edicam(project.folder / ("new" if shot == 3 else "train") / f"{name}.h5", frames)
        rows += labels
    pd.DataFrame(rows, columns=LABEL_COLUMNS).to_csv(project.folder / "labels.csv", index=False)
    project.configure(videos="train", labels="labels.csv", classify={"videos": "new"})
    project.run("hotspot train")
    return project
