"""Every setting, declared once: the TOML key, the flag and the Python keyword all come from here."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import trenches.settings.values as values
from trenches import limits
from trenches.errors import SettingsError, quoted, suggestion
from trenches.settings.rules import RULES
from trenches.settings.values import Parser, number, one_of, whole

COLUMNS, LEARNER, VARIANTS, TABLE, DATA = "Columns", "Learner", "Variants", "Table", "Data"
RUN, READING = "This run", "Reading"
DEFAULT_VARIANT, BEST, BLEND = "default", "best", "blend"
CALIBRATIONS = ("isotonic", "power")
CHECKS = ("leak", "sorted", "shift", "time-jump", "huge-values", "unmatched", "learned")
SPARSE_FORMATS = ("vw", "libsvm", "libffm")
FORMATS = ("csv", "tsv", "parquet", "orc", "arrow", "jsonl", *SPARSE_FORMATS)

Names = tuple[str, ...]


def _setting(group: str, default: Any, parse: Parser, meaning: str) -> Any:
    metadata = {"group": group, "parse": parse, "meaning": meaning}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Declared:
    label: str | None = _setting(
        COLUMNS, None, values.text, "the label column (default: label, click or clicked)"
    )
    weight: str | None = _setting(COLUMNS, None, values.text, "the column of row weights")
    impressions: str | None = _setting(
        COLUMNS,
        None,
        values.text,
        "the column that counts a row's impressions; the label then counts its clicks",
    )
    time: str | None = _setting(COLUMNS, None, values.text, "the column of times")
    time_format: str | None = _setting(
        COLUMNS, None, values.text, "a strptime format such as %y%m%d%H, or 'epoch'"
    )
    query: str | None = _setting(
        COLUMNS,
        None,
        values.text,
        "the column with each query's id; the rows of a query must be adjacent",
    )
    position: str | None = _setting(
        COLUMNS,
        None,
        values.text,
        "the column that says where the ad was shown; a row without one is scored at the top",
    )
    stage: str | None = _setting(
        COLUMNS,
        None,
        values.text,
        "the column that numbers a row's stage of waiting, as join --stages writes it",
    )
    slice: Names = _setting(COLUMNS, (), values.names, "columns to break the metrics down by")
    ignore: Names = _setting(COLUMNS, (), values.names, "columns that are not features")
    categorical: Names = _setting(
        COLUMNS, (), values.names, "columns in which each distinct value is a feature"
    )
    bucket: Names = _setting(
        COLUMNS, (), values.names, "columns of numbers that are cut into ranges, each a feature"
    )
    buckets_per_octave: int | None = _setting(
        COLUMNS,
        None,
        values.or_none(whole(1, 1024)),
        "how many of those ranges lie between a number and its double (default: fit each column)",
    )
    numeric: Names = _setting(
        COLUMNS,
        (),
        values.names,
        "columns of numbers that are multiplied by one weight, as they are",
    )
    text: Names = _setting(COLUMNS, (), values.names, "columns in which each word is a feature")
    separator: str | None = _setting(
        COLUMNS,
        None,
        values.or_none(values.separator),
        "what splits a text column into items (default: white space)",
    )
    missing: Names = _setting(
        COLUMNS, (), values.spellings, "other texts that mean a missing value, such as ? or -1"
    )
    calendar: Names = _setting(
        COLUMNS,
        (),
        values.some_of("hour", "weekday"),
        "hour, weekday or both: features to take from the time column",
    )
    time_zone: str = _setting(
        COLUMNS,
        "UTC",
        values.time_zone,
        "the time zone for the hour and weekday, such as Europe/Paris",
    )
    cross: tuple[Names, ...] = _setting(
        COLUMNS, (), values.crosses, "pairs or triples of columns to combine, as in country:ad"
    )

    rule: str = _setting(LEARNER, "ftrl", one_of(*RULES), f"the update rule: {', '.join(RULES)}")
    rate: str = _setting(
        LEARNER,
        "gradients",
        one_of("gradients", "counts", "global"),
        "how each feature's learning rate is computed: gradients, counts or global",
    )
    rate_power: float = _setting(
        LEARNER, 0.5, number(0, 1), "how fast the learning rate falls as a feature is seen more"
    )
    alpha: float = _setting(LEARNER, 0.1, number(1e-9, 1e6), "the scale of the learning rate")
    beta: float = _setting(
        LEARNER, 0.1, number(0, 1e12), "higher makes a new feature's first updates smaller"
    )
    l1: float = _setting(
        LEARNER,
        1.0,
        number(0, 1e12),
        "L1 regularisation: higher gives fewer non-zero weights; fobos starts from 0.001",
    )
    l2: float = _setting(
        LEARNER, 1.0, number(0, 1e12), "L2 regularisation: higher gives smaller weights"
    )
    min_count: int = _setting(
        LEARNER,
        10,
        whole(0, 2**31),
        "with the rule ogd-count, learn a feature only after this many sightings",
    )
    intercept: bool = _setting(LEARNER, True, values.switch, "give every row a constant feature")

    without: Names = _setting(
        LEARNER, (), values.names, "columns or crosses that this variant does not use"
    )
    dropout: float = _setting(
        LEARNER, 0.0, number(0, 0.99), "the share of a row's features to drop in training"
    )
    bags: int = _setting(
        LEARNER, 1, whole(1, 64), "average this many models, each on a part of the features"
    )
    normalize: str | None = _setting(
        LEARNER, None, values.or_none(one_of("l1", "l2")), "divide each row by its l1 or l2 norm"
    )
    hash_bits: int | None = _setting(
        LEARNER, None, values.or_none(whole(1, 63)), "hash the keys into 2^X slots"
    )
    prior: bool = _setting(
        LEARNER,
        True,
        values.switch,
        "start from the click rate so far, and fit the level to the recent rows",
    )
    half_life: int | str | None = _setting(
        LEARNER,
        None,
        values.or_none(values.half_life),
        "forget old rows: they count half after this many rows (500000) or this long (7d)",
    )
    interactions: str | None = _setting(
        LEARNER,
        None,
        values.or_none(one_of("fm", "fwfm", "ffm")),
        "learn every pair of columns through factor vectors: fm, fwfm or ffm",
    )
    fields: Names = _setting(LEARNER, (), values.names, "the columns that interact (default: all)")
    factors: int = _setting(LEARNER, 4, whole(1, 256), "the length of a factor vector")
    factor_alpha: float = _setting(
        LEARNER, 0.05, number(1e-9, 10), "the scale of the vectors' learning rate"
    )
    factor_beta: float = _setting(
        LEARNER, 0.1, number(1e-6, 1e12), "higher makes a new vector's first updates smaller"
    )
    factor_min_count: int = _setting(
        LEARNER, 1, whole(1, 10**6), "a feature gets its vector once it is seen this often"
    )
    auto: bool = _setting(
        VARIANTS,
        False,
        values.switch,
        "for the best accuracy: learn several kinds of model at once, blend them, and add history",
    )
    blend: bool = _setting(VARIANTS, False, values.switch, "predict with a blend of the variants")
    history: bool = _setting(
        VARIANTS,
        False,
        values.switch,
        "count each value's rows and clicks, and correct the blend with trees on those; auto sets it",
    )
    variants: dict[str, dict[str, Any]] | None = _setting(
        VARIANTS,
        None,
        lambda value: _variants(value),
        "the Learner settings of each variant, by name",
    )

    inclusion: str | None = _setting(
        TABLE,
        None,
        values.or_none(values.inclusion),
        "save memory: add a feature after N sightings (bloom:N), or with chance P at each (poisson:P)",
    )
    max_features: int | None = _setting(
        TABLE,
        None,
        values.or_none(whole(2)),
        "the most features to hold; the least useful are removed",
    )
    precision: str = _setting(
        TABLE,
        "float64",
        one_of("float64", "q2.13"),
        "how coefficients are stored: float64 or q2.13",
    )
    shared_value: bool = _setting(
        TABLE,
        False,
        values.switch,
        "save memory when comparing variants: they share each weight, and cannot predict",
    )
    names: bool = _setting(TABLE, True, values.switch, "keep the names of features with weights")

    subsample: float = _setting(
        DATA, 1.0, number(1e-6, 1), "the share of queries without a click to learn from"
    )
    negative_rate: float = _setting(
        DATA,
        1.0,
        number(1e-6, 1),
        "if the log was downsampled, the share of unclicked rows that it kept",
    )
    calibrate: str | None = _setting(
        DATA, None, values.or_none(one_of(*CALIBRATIONS)), "fit a calibration: isotonic or power"
    )
    calibrate_by: str | None = _setting(
        DATA,
        None,
        values.or_none(values.text),
        "give each value of this column its own calibration",
    )
    seed: int = _setting(DATA, 0, whole(0), "the seed of every random draw")

    passes: int = _setting(RUN, 1, whole(1, 10_000), "how many times to go over the data")
    allow: Names = _setting(
        RUN, (), values.some_of(*CHECKS), f"checks that may not stop this run: {', '.join(CHECKS)}"
    )
    group: str | None = _setting(
        RUN,
        None,
        values.text,
        "also measure GAUC and NDCG within each value of this column, such as the user",
    )
    explore: float = _setting(
        RUN, 0.5, number(0, 100), "how widely choose draws; 0 always takes the best ad"
    )
    threads: int | None = _setting(RUN, None, whole(1, 1024), "threads to use (default: all cores)")
    window: int = _setting(
        RUN,
        100_000,
        whole(1, 10**8),
        "how many recent rows the progress line and the server's gauges cover",
    )
    progress_every: int | None = _setting(RUN, None, whole(1), "print progress every N rows")
    checkpoint_every: int | None = _setting(RUN, None, whole(1), "save the model every N rows")

    format: str | None = _setting(
        READING, None, one_of(*FORMATS), f"{', '.join(FORMATS)} (default: by the file's name)"
    )
    delimiter: str | None = _setting(
        READING, None, values.delimiter, "what separates cells (default: found from the header)"
    )
    quotes: bool | None = _setting(
        READING, None, values.switch, "whether quotes enclose cells (default: yes, unless in doubt)"
    )
    backslash_escapes: bool = _setting(
        READING, False, values.switch, 'in quoted cells, \\" is a quote, as Spark writes it'
    )
    decimal: str | None = _setting(
        READING, None, one_of(".", ","), "the decimal mark (default: found from the numbers)"
    )
    encoding: str = _setting(READING, "utf-8", values.encoding, "the encoding of text files")
    header: bool = _setting(
        READING,
        True,
        values.switch,
        "files have a header; without one, the columns are c0 (the label), c1, c2, ...",
    )
    skip_bad_rows: bool | None = _setting(
        READING,
        None,
        values.switch,
        "count bad rows and go on, instead of stopping (default: only on a followed Kafka topic)",
    )
    until_end: bool = _setting(
        READING, False, values.switch, "stop a Kafka input where its topic ended at the start"
    )
    kafka_config: str | None = _setting(
        READING,
        None,
        values.file_name,
        "a file of the Kafka client's settings, such as SASL and TLS",
    )

    @functools.cached_property
    def forgets_by_time(self) -> bool:
        """Return whether any variant's half-life is a time, and not a number of rows."""
        return any(isinstance(each.half_life, str) for each in self.of_members.values())

    @functools.cached_property
    def of_variants(self) -> dict[str, Self]:
        """Return each variant's full settings, by its name. A blend is the first."""
        if not self.blend:
            return self.of_members
        # The blend has no learner of its own. It uses every signal.
        plain = dataclasses.replace(
            next(iter(self.of_members.values())), without=(), intercept=True
        )
        return {BLEND: plain, **self.of_members}

    @functools.cached_property
    def of_members(self) -> dict[str, Self]:
        """Return the same without the blend."""
        if not self.variants:
            return {DEFAULT_VARIANT: self}
        alone = {}
        for name, own in self.variants.items():
            try:
                alone[name] = dataclasses.replace(
                    self, variants=None, blend=False, auto=False, history=False, **own
                )
            except SettingsError as error:
                raise SettingsError(f"Variant {quoted(name)}: {error}") from None
        return alone


DECLARED = {field.name: field for field in dataclasses.fields(Declared)}


def is_stored(name: str) -> bool:
    return DECLARED[name].metadata["group"] not in (RUN, READING)


def names_columns(name: str) -> bool:
    """Return whether the setting only gives columns their roles, which the schema records."""
    reads_cells = name in ("buckets_per_octave", "separator", "missing", "calendar", "time_zone")
    return DECLARED[name].metadata["group"] == COLUMNS and not reads_cells


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parsed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the given settings, checked and converted. None stands for the default."""
    checked = {}
    for given_name, value in given.items():
        name = given_name.strip().lower().replace("-", "_")
        if name not in DECLARED:
            raise SettingsError(
                f"There is no setting {quoted(given_name)}.{suggestion(name, DECLARED)}"
            )
        if name in checked:
            raise SettingsError(f"The setting {name} is given twice.")
        field = DECLARED[name]
        try:
            checked[name] = field.default if value is None else field.metadata["parse"](value)
        except SettingsError:
            raise
        except ValueError as expected:
            raise SettingsError(f"{name} must be {expected}, not {quoted(str(value))}.") from None
    return checked


def _variants(value: Any) -> dict[str, dict[str, Any]] | None:
    if not isinstance(value, Mapping) or not all(isinstance(v, Mapping) for v in value.values()):
        raise ValueError("a table of settings for each name, as in [variants.sparser]")
    if len(value) > limits.VARIANTS:
        raise SettingsError(f"There are {len(value):,} variants; the limit is {limits.VARIANTS}.")
    variants = {}
    for name, own in value.items():
        if not isinstance(name, str) or name.strip().lower() in ("", BEST):
            raise SettingsError(f"A variant cannot be called {name!r}.")
        try:
            variants[name] = parsed(own)
        except SettingsError as error:
            raise SettingsError(f"Variant {quoted(name)}: {error}") from None
        for setting in variants[name]:
            if DECLARED[setting].metadata["group"] != LEARNER:
                raise SettingsError(
                    f"Variant {quoted(name)}: all variants share {setting}, so give it above them."
                )
    return variants or None
