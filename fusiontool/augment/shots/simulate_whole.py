"""Simulated whole discharges, from the current's ramp-up to its ramp-down or a disruption.

A programmed current and heating drive rate equations for density, stored energy and the current
profile. The timing, the sizes and the tables' faults resemble Alcator C-Mod's.
"""

from typing import NamedTuple

import numpy as np

from fusiontool.augment.shots.simulate import (
    PHYSICS_STEP,
    SimulatedShot,
    add_measurement_errors,
    record_times,
    relax,
    slow_drifts,
)

FIRST_SHOTS = {"disruptive": 5001, "quiet": 6001}
SIGNAL_UNITS = {
    "ip": "A",
    "n_e": "m^-3",
    "wmhd": "J",
    "li": "",
    "kappa": "",
    "q95": "",
    "p_icrf": "W",
    "radiated_fraction": "",
}
FIRST_ROW, COARSE_STEP, FINE_STEP, FINE_SPAN = 0.06, 0.02, 0.001, 0.02
RAMP_DOWN = 0.4
# The least time, the quartiles and the greatest, in seconds.
DISRUPTION_TIMES = (0.16, 0.96, 1.60, 1.74, 2.09)
EQUILIBRIUM_NOISE = {"wmhd": 0.02, "li": 0.006, "kappa": 0.002, "q95": 0.004}


class Programme(NamedTuple):
    """What the operators ask for: the plateau in MA, the heating in MW, and times in seconds."""

    plateau: float
    ramp_up_end: float
    ramp_down_start: float
    heating: float
    heating_start: float
    heating_end: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Programme:
        plateau = float(rng.choice([0.8, 1.0, rng.uniform(0.55, 1.2)], p=[0.45, 0.4, 0.15]))
        end = rng.normal(1.93, 0.012) if rng.random() < 0.85 else rng.uniform(1.76, 2.3)
        heating = rng.uniform(1, 4) if rng.random() < 0.7 else 0.0
        start = rng.uniform(0.5, 0.8)
        stop = start + rng.uniform(0.4, 0.75)
        return cls(plateau, rng.uniform(0.34, 0.42), end - RAMP_DOWN, heating, start, stop)


def simulate_discharge(rng: np.random.Generator, kind: str, index: int) -> SimulatedShot:
    """Simulate shot number `index`, counted from 0, of the `kind` disruptive or quiet."""
    programme, disrupts = Programme.draw(rng), kind == "disruptive"
    end, onset = programme.ramp_down_start + RAMP_DOWN, np.inf
    if disrupts:
        end = round(float(np.interp(rng.uniform(0, 4), range(5), DISRUPTION_TIMES)), 3)
        onset = end - min(rng.lognormal(np.log(0.13), 0.4), end / 2)
        late = max(programme.ramp_down_start, end - 0.8 * RAMP_DOWN)
        programme = programme._replace(ramp_down_start=late)
    clock = np.arange(0, end + PHYSICS_STEP / 2, PHYSICS_STEP)
    truth = _evolve(rng, programme, clock, onset)
    time = record_times(FIRST_ROW, end, COARSE_STEP, FINE_STEP, FINE_SPAN if disrupts else 0)
    signals = {name: np.interp(time, clock, values) for name, values in truth.items()}
    # The fitted energy is poor at low current, and often below zero there.
    signals["wmhd"] -= rng.uniform(0, 3e4) * np.exp(-time / 0.1)
    add_measurement_errors(rng, signals, EQUILIBRIUM_NOISE, spiky="n_e", quiet="ip")
    countdown = end - time if disrupts else np.full(len(time), np.nan)
    columns = {"time": time, **signals, "time_until_disrupt": countdown}
    return SimulatedShot(FIRST_SHOTS[kind] + index, columns)


def _evolve(
    rng: np.random.Generator, programme: Programme, time: np.ndarray, onset: float
) -> dict[str, np.ndarray]:
    """Integrate the true signals. From `onset` to the quench, an island or the radiation grows."""
    fuelling, shaping, impurities = rng.normal(size=3)
    drifts = slow_drifts(rng, time, 3)
    up = np.minimum(time / programme.ramp_up_end, 1)
    down = np.clip((time - programme.ramp_down_start) / RAMP_DOWN, 0, 1)
    target = (0.17 + (programme.plateau - 0.17) * (1 - (1 - up) ** 1.4)) * (1 - 0.8 * down)
    current = relax(target, 0.01) * (1 + 0.004 * rng.normal() + 0.003 * drifts[0])

    growth = np.clip((time - onset) / (time[-1] - onset), 0, 1) ** 2 if onset < np.inf else 0 * time
    island, radiating = np.outer(rng.dirichlet([0.6, 0.6]) * rng.uniform(0.7, 1.3), growth)
    quench = (onset < np.inf) * np.exp((time - time[-1]) / 0.002)

    is_heated = (time > programme.heating_start) & (time < programme.heating_end)
    power = programme.heating * is_heated * (down == 0)
    is_h_mode = relax(power, 0.04) > rng.uniform(1.6, 2.6)
    gas = 1.3 * np.exp(0.22 * fuelling + 0.03 * drifts[1]) * (0.15 + current)
    density = relax(gas * (1 + 0.5 * is_h_mode) * (1 + 0.5 * radiating - 0.2 * island), 0.03)
    confinement = 0.03 * current * (1 + 0.7 * is_h_mode) * (1 - 0.5 * island - 0.4 * radiating)
    sawtooth = (time / rng.uniform(0.011, 0.019)) % 1 - 0.5
    energy = relax(confinement * np.sqrt(1.3 * current + power) * density**0.3, 0.025)
    energy *= (1 + 0.05 * sawtooth * (up == 1)) * (1 - 0.7 * quench)

    li = (1.3 + 0.05 * shaping + 0.015 * drifts[2]) * (1 - 0.3 * np.exp(-time / 0.25))
    li *= (1 + down**1.5) * (1 + relax(0.2 * island + 0.3 * radiating - 0.08 * is_h_mode, 0.04))
    kappa = 1.05 + (0.57 - 0.03 * shaping) * relax(up**2, 0.03) * (1 - 0.7 * down - 0.15 * island)
    radiated = 0.25 * np.exp(0.25 * impurities) * density**0.7 * (1 + 0.3 * is_h_mode)
    return {
        "ip": 1e6 * current * (1 + 0.06 * quench) * rng.choice([-1, 1], p=[0.75, 0.25]),
        "n_e": 1e20 * density * (1 - 0.1 * quench),
        "wmhd": 1.3e6 * energy,
        "li": li * (1 - 0.2 * quench),
        "kappa": kappa,
        "q95": 1.05 * (1 + kappa**2) / current,
        "p_icrf": 1e6 * power,
        "radiated_fraction": radiated + 0.2 * island + 0.7 * radiating + quench,
    }
