"""Synthetic discharges from a Student-t state-space model.

Equation numbers are those of Rath et al. (2022), Data augmentation for disruption prediction via
robust surrogate models, Journal of Plasma Physics 88, doi:10.1017/S0022377822000769.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusiontool.augment.memory.augmenter import Augmenter
    from fusiontool.augment.memory.sampler import ShotSampler
    from fusiontool.augment.memory.windows import FreshWindows

__all__ = ["Augmenter", "FreshWindows", "ShotSampler"]
_MODULES = {"Augmenter": "augmenter", "FreshWindows": "windows", "ShotSampler": "sampler"}


def __getattr__(name: str) -> Any:
    """Import each class on first use, so that no command waits for scikit-learn or torch."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.memory.{_MODULES[name]}"), name)
