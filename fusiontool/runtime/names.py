"""Compare and order the names that users give to columns, signals and shots."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from fusiontool.runtime.units import split_unit

MISSING_VALUES = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"]

# A column's name, or the names that it may go by.
Names = str | tuple[str, ...]


@lru_cache(2**14)
def normalise(name: str) -> str:
    """Reduce a name to what stays when people retype it: no case, spaces as underscores."""
    return re.sub(r"[\s_]+", "_", name.strip().lower())


def match_name(name: str, names: Iterable[str]) -> str | None:
    """Find `name` among `names`: as it is, or else as the only one that differs in style."""
    names = list(names)
    if name in names:
        return name
    alike = {other for other in names if normalise(other) == normalise(name)}
    return alike.pop() if len(alike) == 1 else None


def match_column(names: Names, columns: Iterable[str]) -> str | None:
    """Find the first of `names` among `columns`, as `match_name` does or with a unit added."""
    columns = list(columns)
    for name in [names] if isinstance(names, str) else names:
        if found := match_name(name, columns):
            return found
        alike = {c for c in columns if normalise(split_unit(c)[0]) == normalise(name)}
        if len(alike) == 1:
            return alike.pop()
    return None


def plain_id(text: str) -> str:
    """Undo what an id gains where it is taken for a number: "7.0", "30,421" or "3.0421e+04"."""
    if text.isascii() and text.isdigit():
        return text
    text = unicodedata.normalize("NFKC", text).strip()
    thousands = r"([1-9]\d{0,2}(?:([,. '])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
    if found := re.fullmatch(thousands, text):
        # 30.421 can be an id as it stands.
        if found[2] != "." or text.count(".") > 1 or found[3]:
            text = found[1].replace(found[2], "") + (f".{found[3]}" if found[3] else "")
    elif found := re.fullmatch(r"(\d)[.,](\d+)[eE]\+?(\d{1,2})", text):
        digits, places = found[2], int(found[3])
        if len(digits) >= places and not digits[places:].strip("0"):
            text = found[1] + digits[:places]
    return re.sub(r"^(\d+)\.0{1,2}$", r"\1", re.sub(r"^(\d+),(\d+)$", r"\1.\2", text))


def natural_order(name: str) -> tuple[int, str]:
    """A sort key under which shot 999 comes before shot 1000."""
    return len(name), name
