"""`hotspot sweep`: compare a grid of models, and score the best on data that did not choose it."""

from collections.abc import Iterable, Mapping
from typing import Any

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.grid import Cell, cells_of, grid_of
from fusiontool.hotspot.learning.scores import headline
from fusiontool.hotspot.reports.sweep import cell_table, sweep_page
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tasks.cells import CellFits, tracks_folder
from fusiontool.hotspot.tasks.fits import require_means
from fusiontool.hotspot.tasks.training import LabelledVideos
from fusiontool.runner import Batch, Draft, Recipe, Result, Shard, Summary, run
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.tables.write import write_table

OUTPUTS = ["sweep.csv", "sweep.json", "sweep.html"]


def sweep(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `sweep.csv`, `sweep.json` and `sweep.html`. A rerun fits only the new cells."""
    return run(Sweep, config, force, shard)


class Sweep(tracks.VideoStage):
    def __init__(self, config: HotspotConfig) -> None:
        self.config, self.cells, self.videos = (
            config,
            cells_of(config),
            LabelledVideos.to_split(config),
        )
        self.recipe = Recipe("hotspot sweep", 1, config, OUTPUTS, ["sweep"], self.videos.files)

    def prepare(self) -> Iterable[Batch]:
        config = self.config
        configs = [config, *(cell.config for cell in self.cells)]
        for folder, own in {tracks_folder(config, each): each for each in configs[::-1]}.items():
            batch = tracks.extraction(own, self.videos.paths, folder)
            yield batch._replace(is_shared=True, check=lambda: require_means(config))
        self.fits = CellFits(config, self.videos)
        yield self.fits.batch(self.cells)._replace(check=lambda: require_means(config))

    def gather(self, draft: Draft) -> Summary:
        rows = [{"values": cell.values, **self._outcome(cell)} for cell in self.cells]
        finished = [index for index, row in enumerate(rows) if "validation" in row]
        if not finished:
            raise FusiontoolError(f"No cell of the sweep could run. The first: {rows[0]['failed']}")
        best = max(finished, key=lambda index: merit(rows[index]["validation"]))
        winner, test = self.cells[best].values, self.fits.score(self.cells[best], "test")
        results = {
            "split_by": self.config.train.split_by,
            "split": self.fits.split,
            "caveats": self.videos.caveats(self.config, self.fits.examples(self.config)),
            "keys": list(grid_of(self.config)),
            "cells": rows,
            "winner": {"cell": best, "values": winner, "test": test},
        }
        write_table(draft / "sweep.csv", *cell_table(results))
        write_json(draft / "sweep.json", results)
        sweep_page(results).write(draft / "sweep.html", draft.record)
        return {
            "cells": len(rows),
            "could_not_run": len(rows) - len(finished),
            "crashed": len(self.cells) - len(self.succeeded({str(c): c for c in self.cells})),
            "winner": winner,
            **headline(test, "test"),
        }

    def _outcome(self, cell: Cell) -> Summary:
        """The notes on a cell's fit and its validation scores, or else why it `failed`."""
        crash = self.failures.get(str(cell))
        notes = {"failed": crash} if crash else self.fits.notes(cell)
        return notes if "failed" in notes else {**notes, "validation": self.fits.score(cell)}


def merit(scores: Mapping[str, Any]) -> tuple[float, float]:
    """Return a key that ranks cells by hot-spot F1, as in the thesis, and then by macro F1."""
    return scores["classes"][HOT_SPOT]["f1"] or 0, scores["macro_f1"] or 0
