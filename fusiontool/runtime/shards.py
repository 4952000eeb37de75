"""One of several runs that share a command's tasks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fusiontool.runtime.errors import InputError


class Shard(NamedTuple):
    """Shard `number` of `total`. It may count from 0 or 1, since `total` is the same as 0."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        found = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", text.strip())
        if not found or int(found[1]) > int(found[2]):
            raise InputError(f"--shard takes I/N with I from 0 to N, such as 3/8, not '{text}'.")
        return cls(int(found[1]), int(found[2]))

    def of[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number % self.total :: self.total]

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"
