"""Describes how the variants compare with the control, for the terminal and the report."""

from collections.abc import Mapping

from trenches.features.slices import HOUR
from trenches.metrics.gate import TITLES
from trenches.metrics.group_ranking import GROUP_METRICS, GroupFigures
from trenches.metrics.verdict import BETTER, CONTROL, UNKNOWN, WORSE, Standing
from trenches.output.terminal import counted

_MOST_VARIANTS, _MOST_SLICES, _LONGEST_NAME = 3, 3, 60


def percent(change: float | None) -> str:
    return "undefined" if change is None else f"{change:+.{2 if abs(change) >= 0.05 else 3}f}%"


def change_table(variants: Mapping[str, Standing]) -> list[list[str]]:
    table = [
        [f"Against {_control(variants)}", "LogLoss (95%)", "SquaredError (95%)", "AucLoss", ""]
    ]
    for name, each in variants.items():
        if each.verdict != CONTROL:
            losses = with_interval(each, "log_loss"), with_interval(each, "squared_error")
            table.append([name, *losses, percent(each.auc_loss_change), each.verdict])
    return table


def group_change_table(variants: Mapping[str, Standing]) -> list[list[str]]:
    head = [
        f"Against {_control(variants)}",
        *(f"{TITLES[metric]} (95%)" for metric in GROUP_METRICS),
    ]
    return [head] + [
        [name, *(with_interval(each, metric) for metric in GROUP_METRICS)]
        for name, each in variants.items()
        if each.verdict != CONTROL
    ]


def usable_groups(figures: GroupFigures) -> str:
    """Return how many groups NDCG is a mean of, and how many GAUC is."""
    mixed, clicked = figures.counts
    return f"{clicked:,.0f} with a click, and {mixed:,.0f} of those also with a non-click"


def verdict(variants: Mapping[str, Standing], is_training_a_blend: bool = False) -> list[str]:
    """Return sentences on the best variant, then on slices where a good variant is worse."""
    control = _control(variants)
    if is_training_a_blend and any(each.verdict == BETTER for each in variants.values()):
        return [
            "The model predicts with the blend, which is weighted to do well on later rows.",
            "These figures favour variants that follow the latest rows, which a saved model cannot "
            "do. To compare them on later rows, evaluate the model on some.",
        ]
    others = [(name, each) for name, each in variants.items() if name != control]
    others.sort(key=lambda named: (named[1].verdict != BETTER, named[1].log_loss_change or 0))
    name, first = others[0]
    change = f"LogLoss {with_interval(first, 'log_loss')}"
    if first.verdict == BETTER:
        headline = f"{name} is better than {control}: {change}."
        least, its = min(others, key=lambda named: named[1].log_loss_change or 0)
        if its.verdict != BETTER:
            headline += f" {least} has the least LogLoss, but is within noise of {control}."
    elif first.verdict == UNKNOWN:
        headline = f"There are too few clicks to tell any variant from {control}."
    elif len(others) == 1:
        relation = "is worse than" if first.verdict == WORSE else "is within noise of"
        headline = f"{name} {relation} {control}: {change}."
    else:
        headline = f"No variant is better than {control} beyond noise. Nearest is {name}: {change}."
    losing = [(n, each) for n, each in others if each.verdict != WORSE and each.worse_slices]
    losing[1:] = [named for named in losing[1:] if named[1].worse_slices[0].slicing != HOUR]
    return [headline, *(_where_worse(*named) for named in losing[:_MOST_VARIANTS])]


def parts_of_blend(weights: Mapping[str, float | None], trees: int | None) -> str:
    used = sorted(((weight, name) for name, weight in weights.items() if weight), reverse=True)
    parts = [f"{name} {weight:.0%}" for weight, name in used]
    history = f", and {counted(trees, 'tree')} on counts of the past" if trees else ""
    return f"The model is a blend of these parts: {', '.join(parts)}{history}."


def _control(variants: Mapping[str, Standing]) -> str:
    return next(name for name, each in variants.items() if each.verdict == CONTROL)


def _where_worse(name: str, standing: Standing) -> str:
    shown = [
        f"{each.slicing} = {shortened(each.slice)}, {with_interval(each, 'log_loss')}"
        for each in standing.worse_slices[:_MOST_SLICES]
    ]
    count = standing.worse_slice_count
    more = f"; and {count - len(shown):,} more" if count > len(shown) else ""
    return f"{name} is worse in {counted(count, 'slice')}: {'; '.join(shown)}{more}."


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "..."


def with_interval(of: object, metric: str) -> str:
    change, low, high = (getattr(of, f"{metric}_change{end}") for end in ("", "_low", "_high"))
    return percent(change) + ("" if low is None else f" ({percent(low)} to {percent(high)})")
