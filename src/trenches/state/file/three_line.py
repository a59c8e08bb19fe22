"""The three-line model of a widely copied Java program: n, z and w, one number for each column."""

import dataclasses

import numpy as np
import pyarrow as pa

from trenches import limits
from trenches.engine.variants import Engine
from trenches.engine.vocabulary.tags import TAG
from trenches.errors import ModelFileError, SettingsError, quoted
from trenches.features.schema import schema
from trenches.features.schema.roles import plan_schema
from trenches.keys import feature_keys
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.output.contents import MOST_THREE_LINE_BYTES, THREE_LINES, check_content
from trenches.output.files import replacing
from trenches.output.formats import check_name
from trenches.readers.block import Header
from trenches.settings import Settings
from trenches.state.names import Names
from trenches.state.state import State
from trenches.stores.locations import Location

_LINES = ("n", "z", "w")
_PLAIN = ["rule", "rate", "rate_power", "precision", "auto", "variants", "bags", "dropout"]
_PLAIN += ["normalize", "hash_bits", "negative_rate", "interactions"]
_PLAIN += ["half_life", "max_features"]
_LARGEST = 1e100


def read(path: Location, settings: Settings, notices: Notices) -> State:
    n, z, w = _numbers(path)
    _check_is_plain(settings)
    if settings.signal_patterns:
        raise SettingsError("A three-line model has only its numeric columns c1, c2, ...")
    names = [f"c{number}" for number in range(1, len(n) + 1)]
    settings = dataclasses.replace(settings, intercept=False, numeric=("c*",))
    planned = plan_schema(Header(names, str(path)), settings, labelled=False)
    columns = tuple(dataclasses.replace(c, holds=schema.FRACTIONS) for c in planned.columns)

    engine, column_keys = Engine.learning(settings, [len(n)]), _keys(names)
    seen = (n != 0) | (z != 0)
    engine.groups[0].table.insert(
        {"key": column_keys[seen], "z": z[seen], "n": n[seen]}
        | {TAG: engine.members.tags.of_signals(planned)[1:][seen]}
    )
    weights = engine.weights_of(column_keys, 0)
    engine.groups[0].restore_tallies([int(np.count_nonzero(weights))])
    _check_weights(path, settings, n, w, weights, notices)
    named = Names()
    if settings.names:
        named.add(column_keys, pa.array(names))
    return State(settings, engine, dataclasses.replace(planned, columns=columns), named)


def write(state: State, path: Location, variant: int) -> None:
    state.check_can_learn()
    planned, settings = state.trained_schema, state.settings_of(variant)
    _check_is_plain(settings)
    names = [f"c{number}" for number in range(1, len(planned.columns) + 1)]
    numeric = {normal_name(c.name) for c in planned.columns if c.kind == schema.NUMERIC}
    if numeric != set(names) or planned.crosses or settings.intercept:
        raise SettingsError(
            "Three lines hold only a model whose features are the numeric columns c1, c2, ..., "
            "with no intercept: one that was imported, or trained with --no-header "
            "--numeric 'c*' --no-intercept."
        )
    with state.lock:
        (alone,) = state.engine.only(variant).groups
    found = alone.table.find(_keys(names))
    lines = [found.read("n"), found.read("z"), alone.families[0].weights(found)]
    check_content(path, THREE_LINES)
    check_name(path, THREE_LINES, "txt")
    with replacing(path) as file:
        file.write(
            "\r\n".join(" ".join(map(repr, (each + 0.0).tolist())) for each in lines).encode()
        )


def _check_is_plain(settings: Settings) -> None:
    if settings.prior and not settings.intercept:  # With an intercept, there is more to change.
        raise SettingsError("Three lines have no place for the prior: say --no-prior.")
    for name in _PLAIN:
        if getattr(settings, name) != getattr(Settings, name):
            raise SettingsError(f"Three lines hold plain FTRL, so {name} must be at its default.")


def _keys(names: list[str]) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(
            [feature_keys.numeric_key(feature_keys.signal_seed(name)) for name in names], np.uint64
        )


def _numbers(path: Location) -> list[np.ndarray]:
    with path.open("rb") as file:
        data = file.read(MOST_THREE_LINE_BYTES + 1)
    text = str(data, "utf-8-sig", "replace")
    lines = [(n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(data) > MOST_THREE_LINE_BYTES:
        raise ModelFileError(f"{path}: too long for the limit of {limits.COLUMNS:,} columns.")
    if len(lines) != len(_LINES):
        raise ModelFileError(f"{path}: it has {len(lines)} lines, not the three of n, z and w.")
    rows = []
    for name, (number, words) in zip(_LINES, lines, strict=True):
        if len(words) != len(lines[0][1]):
            raise ModelFileError(
                f"{path}, line {number}: {len(words)} numbers, but n has {len(lines[0][1])}."
            )
        values = np.array([_float(word) for word in words])
        bad = ~(np.abs(values) <= _LARGEST) | (values < 0) & (name == "n")
        if bad.any():
            column = int(bad.argmax())
            raise ModelFileError(
                f"{path}, line {number}, column {column + 1}: {quoted(words[column])} cannot be "
                f"a value of {name}."
            )
        rows.append(values)
    return rows


def _float(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def _check_weights(
    path: Location,
    settings: Settings,
    n: np.ndarray,
    w: np.ndarray,
    ours: np.ndarray,
    notices: Notices,
) -> None:
    """Compare the file's w with the weights that n and z give.

    Its w dates from before the last update, which moved a weight by at most η |g|. Here |g| is
    at most sqrt(n), and at most 1 for values within ±1.
    """
    rate = 1 / ((settings.beta + np.sqrt(n)) / settings.alpha + settings.l2)
    gradients = (np.abs(ours - w) - 1e-6 * np.abs(w)) / rate / (1 + 1e-6)
    is_impossible = gradients > np.sqrt(n)
    is_odd = is_impossible if is_impossible.any() else gradients > 1
    if is_odd.any():
        worst = int((gradients * is_odd).argmax())
        text = (
            f"{path}: with these settings, n and z give c{worst + 1} the weight {ours[worst]:.4g}, "
            f"but the file has {w[worst]:.4g}: more than one update apart. Give the --alpha, --beta, "
            "--l1 and --l2 that it was trained with."
        )
        if is_impossible.any():
            raise SettingsError(text)
        notices.warn(f"{text} If you have, and its values go beyond ±1, all is well.")
