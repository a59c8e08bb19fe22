"""Makes the family that a variant's settings ask for."""

from trenches.engine.factors.machine import FactorMachine
from trenches.engine.family import Family
from trenches.engine.linear.linear import FixedWeights, Linear
from trenches.settings import Settings


def family_of(settings: Settings, number: int, is_serving: bool = False) -> Family:
    """`number` counts the weights that come before its own in the table."""
    linear = FixedWeights(settings, number) if is_serving else Linear(settings, number)
    return FactorMachine(linear, number) if settings.interactions else linear


def linear_part(family: Family) -> Family:
    return family.linear if isinstance(family, FactorMachine) else family
