"""The usual names of columns that hold ids, labels and times, and which columns to read."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fusiontool.augment.config import DataConfig
from fusiontool.runtime.names import match_column, normalise
from fusiontool.runtime.units import split_unit

COUNTDOWN = "time_until_disrupt"
DISRUPTION_COLUMNS = ("t_disrupt", "disruption_time", "time_disrupt", "t_disruption")
END_COLUMNS = ("end", "t_end", "end_time", *DISRUPTION_COLUMNS, "DownTime")
ONSET_COLUMNS = ("onset", "t_onset", "onset_time", "t_precursor")
FLAT_TOP_COLUMNS = (("flat_top_start", "t_start", "start"), ("flat_top_end", "t_end", "end"))
CLASS_COLUMNS = ("class", "label", "category", "type", "kind")
PHASE_COLUMNS = ("phase", "density_limit_phase")
# disruption-py's codes: 1 in the ramp-up, 2 on the flat-top and 3 in the ramp-down.
DOMAIN_COLUMNS = ("time_domain", "shot_domain")
FLAT_TOP_CODE = 2
CURRENT_COLUMNS = (
    *("ip", "plasma_current", "i_p", "ipl", "ipla", "ipa", "iplasma"),
    # As FAIR-MAST and IMAS name it.
    *("summary/ip", "magnetics/ip", "amc/plasma_current", "summary/global_quantities/ip"),
)
SHOT_COLUMNS = (
    *("shot", "shot_id", "shot_number", "shot_index", "shotno", "discharge", "discharge_id"),
    *("pulse", "pulse_number", "program", "id"),
)

_BOOKKEEPING = {
    *(COUNTDOWN, *DISRUPTION_COLUMNS, *ONSET_COLUMNS, *PHASE_COLUMNS, "class", "label"),
    *DOMAIN_COLUMNS,
    *("flat_top_start", "flat_top_end", "alarm_tag", "commit_hash", "split", "synthetic"),
    "extrapolated",
    *("idx", "index", "unnamed:_0", "_index_level_0_"),
}
_DISRUPTION = re.compile(r"disrupt|quench|countdown|^(ttd|t_?(cq|tq|dis|disr))$")
_ACTUATOR = re.compile(
    r"(^|_|^p)(nbi?|beam|icrf|icrh|ech|ecrh|eccd|lh|lhcd|rf|aux|gas|puff|rmp)(_|\d|$)"
)


def is_actuator(name: str) -> bool:
    """Whether a signal is heating, fuelling or the like, whose zero means "off", not "failed"."""
    return bool(_ACTUATOR.search(normalise(split_unit(name)[0])))


def names_a_disruption(name: str) -> bool:
    """Whether a name is like t-disrupt, current_quench_time or TTD, whatever its column holds."""
    return bool(_DISRUPTION.search(normalise(split_unit(name)[0])))


def is_measurement(name: str) -> bool:
    """Whether a column is a measurement by its name. Only those are signals by default."""
    return normalise(split_unit(name)[0]) not in _BOOKKEEPING


class Needs(NamedTuple):
    """The `shots` and `columns` to read from a file. An empty collection means all."""

    shots: Collection[str]
    columns: Collection[str]

    @classmethod
    def of(cls, config: DataConfig, shots: Collection[str]) -> Needs:
        label = [config.classes] if isinstance(config.classes, str) else []
        others = [*config.time_columns, *label, COUNTDOWN, *DISRUPTION_COLUMNS]
        return cls(shots, [*config.signals, *others] if config.signals else [])

    def among(self, columns: Iterable[str]) -> list[str]:
        columns = list(columns)
        needed = {match_column(name, columns) for name in self.columns}
        return [column for column in columns if not self.columns or column in needed]

    def helpful_among(self, columns: Iterable[str]) -> list[str]:
        """The columns that were not asked for, but that say when a shot's phases end."""
        columns = list(columns)
        found = [match_column(names, columns) for names in (CURRENT_COLUMNS, DOMAIN_COLUMNS)]
        needed = self.among(columns)
        return [c for c in columns if (c in found or names_a_disruption(c)) and c not in needed]
