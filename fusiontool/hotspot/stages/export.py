"""`hotspot export`: write the config's labels as COCO."""

from collections.abc import Iterator

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.coco import write_coco
from fusiontool.hotspot.labels.read import check_fit, label_files, read_labels
from fusiontool.hotspot.stages.extract import all_videos, named_inputs
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result


@stage
def export(config: HotspotConfig, force: bool = False) -> Result:
    """Write `labels.coco.json` from labels of any kind. The videos give the frames' sizes."""
    target = config.output / "labels.coco.json"
    record_path = config.output / "export.provenance.json"
    prepare_outputs([target], named_inputs(config))
    files, paths = label_files(config), all_videos(config)
    labels = read_labels(files, paths, config.label_names)
    inputs = [*files, *(paths[name] for name in labels)]
    record = Provenance.of("hotspot export", config, ("label_names", "video"), inputs)
    if not force and (stored := current(record, record_path, target)):
        return Result([target], stored.summary, skipped=True)

    def videos() -> Iterator[tuple[str, tuple[int, int], pd.DataFrame]]:
        for name, rows in labels.items():
            with open_video(paths[name], config.video, config.frame_rate) as video:
                check_fit(rows, name, video.length, video.frame_shape)
                yield name, video.frame_shape, rows.rename(columns={"object": "track"})

    summary = {"videos": len(labels), "boxes": sum(map(len, labels.values()))}
    with recorded(record_path, record.with_summary(summary)):
        write_coco(target, videos())
    return Result([target], summary)
