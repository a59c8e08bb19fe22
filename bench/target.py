"""A bound that a measured figure should meet."""

from math import isnan
from typing import Literal, NamedTuple


class Target(NamedTuple):
    name: str
    measured: float
    relation: Literal["at least", "at most"]
    bound: float

    @property
    def verdict(self) -> str:
        if isnan(self.measured):
            return "not measured"
        if self.relation == "at least":
            return "met" if self.measured >= self.bound else "missed"
        return "met" if self.measured <= self.bound else "missed"
