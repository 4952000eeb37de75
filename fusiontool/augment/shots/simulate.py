"""Simulated discharges for the demo and the tests.

They come from a small nonlinear plasma model, not from a Gaussian or Student-t process: stored
energy, density and a magnetic island evolve by rate equations, with sawteeth and ELM crashes, and
a shot ends when the island or the density passes a limit. The numbers resemble DIII-D's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SIGNAL_UNITS = {
    "beta_n": "% m T/MA",
    "li": "",
    "kappa": "",
    "q95": "",
    "greenwald_fraction": "",
    "radiated_fraction": "",
    "ip": "A",
}
PHYSICS_STEP = 0.001
RAMP_UP = 0.6
COARSE_STEP, FINE_STEP, FINE_SPAN = 0.025, 0.002, 0.1
EQUILIBRIUM_NOISE = {"beta_n": 0.012, "li": 0.005, "kappa": 0.002, "q95": 0.004}


class Scenario(NamedTuple):
    """A class's operating point, and the rates (1/s) of what ends its shots."""

    first_shot: int
    current: float
    beta_n: float
    li: float
    kappa: float
    q95: float
    greenwald_fraction: float
    island_growth: float = 0.0
    fuelling: float = 0.0
    pump_out: float = 0.0
    elm_rate: float = 25.0


SCENARIOS = {
    "locked_mode": Scenario(1001, 1.2e6, 2.5, 0.90, 1.80, 4.4, 0.48, island_growth=9.0),
    "rmp_locked_mode": Scenario(
        2001, 1.55e6, 1.8, 0.86, 1.76, 3.4, 0.42, island_growth=14.0, pump_out=0.25, elm_rate=4.0
    ),
    "density_limit": Scenario(3001, 1.0e6, 1.0, 1.08, 1.70, 4.9, 0.62, fuelling=0.9, elm_rate=0.0),
    "quiet": Scenario(4001, 1.45e6, 1.95, 0.88, 1.77, 3.7, 0.47),
}


@dataclass(frozen=True)
class SimulatedShot:
    """A shot's number and columns: `time`, the signals, `phase` and `time_until_disrupt`."""

    number: int
    columns: dict[str, np.ndarray]


def simulate_shot(rng: np.random.Generator, scenario: Scenario, index: int) -> SimulatedShot:
    """Simulate the scenario's shot number `index`, counted from 0, as a diagnostic records it."""
    disrupts = scenario.island_growth > 0 or scenario.fuelling > 0
    trigger = rng.uniform(2.4, 3.6) if disrupts else np.inf
    truth = _evolve(rng, scenario, trigger, duration=8.0 if disrupts else rng.uniform(3.5, 4.5))
    clock = truth.pop("time")
    end = clock[-1]
    time = record_times(0.1, end, COARSE_STEP, FINE_STEP, FINE_SPAN if disrupts else 0)
    signals = {name: np.interp(time, clock, values) for name, values in truth.items()}
    add_measurement_errors(rng, signals, EQUILIBRIUM_NOISE, spiky="greenwald_fraction")
    labels = {
        "phase": (time >= trigger).astype(float),
        "time_until_disrupt": end - time if disrupts else np.full(len(time), np.nan),
    }
    return SimulatedShot(scenario.first_shot + index, {"time": time, **signals, **labels})


def record_times(
    first: float, end: float, step: float, fine_step: float, fine_span: float
) -> np.ndarray:
    """The times of a table's rows: regular steps, and finer ones for the last `fine_span`."""
    fine = end - fine_step * np.arange(round(fine_span / fine_step))[::-1]
    return np.r_[np.arange(first, end - fine_span, step), fine]


def _evolve(
    rng: np.random.Generator, scenario: Scenario, trigger: float, duration: float
) -> dict[str, np.ndarray]:
    """Integrate until a limit is passed and the thermal quench is over, or `duration` is up."""
    time = np.arange(0, duration, PHYSICS_STEP)
    heating, fuelling, shaping, drive = rng.normal(size=4)
    ramp = np.minimum(time / RAMP_UP, 1)
    drifts = slow_drifts(rng, time, 3)
    since = np.maximum(time - trigger, 0)
    speed = np.exp(0.25 * drive)

    # A logistic island, as from a Rutherford equation that saturates.
    island = 1 / (1 + 60 * np.exp(-scenario.island_growth * speed * since)) - 1 / 61
    density = scenario.greenwald_fraction * (1 + 0.06 * fuelling + 0.025 * drifts[0])
    density *= (0.5 + 0.5 * ramp) * (1 - scenario.pump_out * (1 - np.exp(-since / 0.15)))
    density = density * (1 - 0.2 * island) + scenario.fuelling * speed * since**2 / (since + 0.3)
    radiating = np.clip((density - 0.75) / 0.3, 0, 1) ** 2
    over_limit = (island > rng.uniform(0.8, 0.92)) | (density > rng.uniform(1.0, 1.12))
    quench_start = time[over_limit][0] if over_limit.any() else np.inf
    quench = 1 - np.exp(-np.maximum(time - quench_start, 0) / 0.006)

    power = scenario.beta_n * (1 + 0.07 * heating + 0.03 * drifts[1]) * ramp**2
    target = power * (1 + 0.02 * fuelling) * (1 - 0.55 * island) * (1 - 0.45 * radiating)
    elms = rng.random(len(time)) < scenario.elm_rate * PHYSICS_STEP
    beta = relax(target, 0.09, crashes=elms * rng.uniform(0.01, 0.04, len(time)))
    sawtooth = (time / rng.uniform(0.09, 0.14)) % 1 - 0.5
    peaking = 0.2 * island + 0.3 * radiating - 0.05 * (beta / scenario.beta_n - 1)
    li = scenario.li * (1 + 0.02 * shaping - 0.12 * np.exp(-time / 0.9) + 0.012 * sawtooth)
    li *= (1 + relax(peaking, 0.05)) * (1 - 0.25 * quench)
    kappa = scenario.kappa * (1 - 0.008 * shaping + 0.003 * drifts[2]) * (0.75 + 0.25 * ramp)
    kappa *= 1 - 0.12 * (li / scenario.li - 1) - 0.09 * quench
    current = (1 + 0.015 * rng.normal()) * np.maximum(ramp, 0.3) * (1 + 0.07 * quench)
    shape = (1 + kappa**2) / (1 + scenario.kappa**2)
    signals = {
        "time": time,
        "beta_n": beta * (1 - 0.8 * quench),
        "li": li,
        "kappa": kappa,
        "q95": scenario.q95 * shape / current,
        "greenwald_fraction": density * (1 - 0.15 * quench),
        "radiated_fraction": 0.5 * density + 0.2 * island + 0.5 * radiating + 0.8 * quench,
        "ip": scenario.current * current * rng.choice([-1, 1], p=[0.2, 0.8]),
    }
    return {name: values[time <= quench_start + 0.012] for name, values in signals.items()}


def slow_drifts(rng: np.random.Generator, time: np.ndarray, count: int) -> np.ndarray:
    """Draw `count` slow drifts of about unit size, as of actuators that get new set points."""
    drifts = []
    for _ in range(count):
        changes = np.cumsum(rng.random(len(time)) < 1.5 * PHYSICS_STEP)
        drifts.append(relax(rng.uniform(-1.7, 1.7, changes[-1] + 1)[changes], 0.25))
    return np.array(drifts)


def relax(target: np.ndarray, delay: float, crashes: np.ndarray | None = None) -> np.ndarray:
    """Follow `target` with a first-order lag, losing the share `crashes` at each step."""
    kept = np.ones(len(target)) if crashes is None else 1 - crashes
    level, result = float(target[0]), []
    for goal, share in zip(target.tolist(), kept.tolist(), strict=True):
        level = share * (level + (goal - level) * PHYSICS_STEP / delay)
        result.append(level)
    return np.array(result)


def add_measurement_errors(
    rng: np.random.Generator,
    signals: dict[str, np.ndarray],
    equilibrium_noise: dict[str, float],
    spiky: str,
    quiet: str = "",
) -> None:
    """Add noise, spikes in `spiky`, failed equilibrium fits stored as 0, NaN and a dead signal.

    `equilibrium_noise` is the fitted signals' relative noise. The signal `quiet` has little noise.
    """
    rows, noise = len(signals["ip"]), {quiet: 0.002, **equilibrium_noise}
    for name, values in signals.items():
        values *= 1 + noise.get(name, 0.008) * rng.standard_t(5, rows)
    signals[spiky][rng.random(rows) < 0.0015] *= rng.uniform(5, 12)
    failed_fit = rng.random(rows) < 0.0015
    for name in equilibrium_noise:
        signals[name][failed_fit] = 0
    for values in signals.values():
        values[rng.random(rows) < 0.015] = np.nan
    if rng.random() < 0.15:
        signals["radiated_fraction"][:] = np.nan
