"""`augment simulate`: make simulated shots to try the pipeline on."""

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.table import write_simulated
from fusiontool.augment.shots import simulate_whole
from fusiontool.augment.shots.simulate import SCENARIOS, SIGNAL_UNITS, simulate_shot
from fusiontool.runner import Draft, Recipe, Result, Stage, Summary, run
from fusiontool.runtime.hdf5 import create_hdf5
from fusiontool.runtime.seeds import random_stream


def simulate(config: AugmentConfig, force: bool = False) -> Result:
    """Write `simulated/shots.h5` in disruption-py's layout."""
    return run(Simulate, config, force)


class Simulate(Stage):
    def __init__(self, config: AugmentConfig) -> None:
        self.config, keys = config, ("seed", "simulate")
        self.recipe = Recipe("augment simulate", 2, config, ["simulated/shots.h5"], keys)

    def gather(self, draft: Draft) -> Summary:
        config, shots, classes = self.config, [], {}
        is_whole = config.simulate.kind == "whole_discharges"
        for name in simulate_whole.FIRST_SHOTS if is_whole else SCENARIOS:
            for index in range(config.simulate.shots):
                if is_whole:
                    rng = random_stream(config.seed, "simulate whole", name, index)
                    shots.append(simulate_whole.simulate_discharge(rng, name, index))
                else:
                    rng = random_stream(config.seed, "simulate", name, index)
                    shots.append(simulate_shot(rng, SCENARIOS[name], index))
            classes[name] = {"first_shot": shots[-1 - index].number, "last_shot": shots[-1].number}
        with create_hdf5(draft.path) as file:
            write_simulated(file, shots, simulate_whole.SIGNAL_UNITS if is_whole else SIGNAL_UNITS)
        return {"simulated_classes": classes}
