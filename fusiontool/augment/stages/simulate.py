"""`augment simulate`: make simulated shots to try the pipeline on."""

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.table import write_simulated
from fusiontool.augment.shots import simulate_whole
from fusiontool.augment.shots.simulate import SCENARIOS, SIGNAL_UNITS, simulate_shot
from fusiontool.augment.stages.layout import Layout
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.provenance import Provenance, create_hdf5, current, stamp
from fusiontool.runtime.result import Result
from fusiontool.runtime.seeds import random_stream


@stage
def simulate(config: AugmentConfig, force: bool = False) -> Result:
    """Write `simulated/shots.h5` in disruption-py's layout."""
    target = Layout(config).simulated
    prepare_outputs([target])
    record = Provenance.of("augment simulate", config, ("seed", "simulate"))
    if not force and (stored := current(record, target)):
        return Result([target], stored.summary, skipped=True)

    is_whole = config.simulate.kind == "whole_discharges"
    shots, classes = [], {}
    for name in simulate_whole.FIRST_SHOTS if is_whole else SCENARIOS:
        for index in range(config.simulate.shots):
            if is_whole:
                rng = random_stream(config.seed, "simulate whole", name, index)
                shots.append(simulate_whole.simulate_discharge(rng, name, index))
            else:
                rng = random_stream(config.seed, "simulate", name, index)
                shots.append(simulate_shot(rng, SCENARIOS[name], index))
        classes[name] = {"first_shot": shots[-1 - index].number, "last_shot": shots[-1].number}
    summary = {"simulated_classes": classes}
    with create_hdf5(target) as file:
        write_simulated(file, shots, simulate_whole.SIGNAL_UNITS if is_whole else SIGNAL_UNITS)
        stamp(file, record.with_summary(summary))
    return Result([target], summary)
