"""A model as the routes use it: to score rows, and to refuse those that it could not learn."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic_core import to_json

from trenches import limits
from trenches.errors import DataError, SettingsError, quoted
from trenches.features.auctions import Auction
from trenches.features.batch import Batch
from trenches.features.cells import times
from trenches.features.schema.schema import BUCKET, CATEGORICAL, NUMERIC, VECTORS, Column
from trenches.jit.text import Grid
from trenches.jobs.dict_rows import DictRows, weight_of
from trenches.jobs.policy.amounts import NO_VALUE, cells_of, plain_values
from trenches.jobs.policy.choosing import Policy
from trenches.jobs.policy.thompson import NO_CHOICES, Candidates, Choices
from trenches.jobs.predictor import Predicted, Predictor
from trenches.keys.column_names import normal_name
from trenches.notices import Notices
from trenches.readers.objects import array_of
from trenches.readers.sources.contexts import check_apart
from trenches.readers.sources.dicts import Row
from trenches.serve.auction_json import JsonRequests, Request
from trenches.serve.traffic import Traffic
from trenches.state.state import State

_SCALARS = frozenset([str, int, float, bool, type(None)])
_Scores = tuple[np.ndarray, np.ndarray | None]
"""Some rows' probabilities, and their uncertainties if they were asked for."""
Answer = dict[str, Any]


class BadRowError(Exception):
    """A row is refused. `row` counts from 0; it and `column` are None where not known."""

    def __init__(self, row: int | None, column: str | None, message: str) -> None:
        self.row, self.column, self.message = row, column, message
        self.is_in_context = False


@contextlib.contextmanager
def blaming_context(context: Row | None) -> Iterator[None]:
    """Mark an error as the context's, if its column came from there."""
    try:
        yield
    except BadRowError as bad:
        bad.is_in_context = normal_name(bad.column or "") in map(normal_name, context or ())
        raise


def merged(rows: Sequence[Row], context: Row | None) -> Sequence[Row]:
    return [{**context, **row} for row in rows] if context else rows


class Served:
    """For one thread at a time."""

    def __init__(
        self,
        state: State,
        digest: str,
        variant: str | None,
        calibrated: bool,
        notices: Notices,
        changed_at: float | None = None,
    ) -> None:
        """`changed_at` is when the model was written, or last learned."""
        self.state, self.digest, self.changed_at = state, digest, changed_at
        self.variant, self._calibrated = state.variant(variant), calibrated
        self._rows = DictRows(state, notices)
        columns = state.trained_schema.columns
        self._single_valued = {
            normal_name(c.name)
            for c in columns
            if c.kind in (CATEGORICAL, BUCKET, NUMERIC) and c.holds != VECTORS
        }
        schema = state.trained_schema
        names = schema.known_names if schema.reading and not schema.sparse else ()
        self._objects = {n[:at] for n in names for at, letter in enumerate(n) if letter == "."}
        """The names of the objects whose parts are columns."""
        self._json: JsonRequests | None = None
        self._prepare_scanner()
        self._warm_up()

    def later(self, state: State, digest: str, changed_at: float | None) -> Self:
        """Return the same model after more learning, which is quicker than starting anew."""
        later, state.schema = copy.copy(self), self.state.schema
        later.state, later.digest, later.changed_at = state, digest, changed_at
        later._rows = self._rows.on(state)
        later._prepare_scanner()
        return later

    def _prepare_scanner(self) -> None:
        self._predictor = Predictor(self.state, [self.variant], self._calibrated)
        self._auctions = auctions = self._rows.auctions(self._predictor.column)
        if auctions and not (self._json and self._json.coder is auctions.whole):
            self._json = JsonRequests(auctions.whole)

    def _warm_up(self) -> None:
        rows, traffic = sample_rows(self.state), Traffic()
        self.answer_plain(b'{"rows": [{}]}', traffic)
        for uncertain in False, True:
            with contextlib.suppress(SettingsError):
                self.predict(rows, None, uncertain, traffic)
        with contextlib.suppress(SettingsError):
            self.choose(rows, None, Policy(explore=1), traffic)
        for batch in self._batches(rows, None):
            Predictor(self.state, [self.variant], calibrated=False).of_batch(batch)

    def read_plain(self, body: bytes) -> tuple[Auction, Request] | None:
        """Return a request's coded rows and the rest of it, or None unless all of it is plain JSON."""
        if not (self._auctions and self._json and (request := self._json.read(body))):
            return None
        auction = self._auctions.code(request.auction)
        return auction and (auction, request)

    def answer_plain(self, body: bytes, traffic: Traffic) -> Answer | None:
        read = self.read_plain(body)
        if not read or read[1].options:
            return None
        auction, uncertain = read[0], read[1].uncertain
        try:
            return self._answer([self._of_auction(auction, uncertain, traffic)], uncertain)
        except SettingsError:
            return None

    def predict(
        self, rows: Sequence[Row], context: Row | None, uncertain: bool, traffic: Traffic
    ) -> Answer:
        predictor = Predictor(self.state, [self.variant], self._calibrated, uncertain)
        parts = self._predicted(rows, context, predictor, traffic)
        return self._answer(
            [(each.probabilities[0], each.scored.uncertainties) for each in parts], uncertain
        )

    def _predicted(
        self, rows: Sequence[Row], context: Row | None, predictor: Predictor, traffic: Traffic
    ) -> list[Predicted]:
        self.check_context(rows, context)
        self._check_rows(rows)
        if auction := self._rows.plain_auction(rows, predictor.column, context):
            parts = [(auction, predictor.of_auction(auction))]
        else:
            with blaming_context(context):
                batches = self._batches(merged(rows, context), predictor.column)
                parts = [(Auction(batch.features), predictor.of_batch(batch)) for batch in batches]
        for auction, predicted in parts:
            traffic.see(self.state, self.variant, auction, predicted.probabilities[0])
        if self._json and rows:
            self._json.accept(set(context or ()).union(*rows))
        return [predicted for _, predicted in parts]

    def choose_plain(
        self, auction: Auction, request: Request, policy: Policy, traffic: Traffic
    ) -> Answer | None:
        """Return None unless the scanner has found plain values."""
        values = None
        if policy.value:
            values = plain_values(request.values.split(b"\0")[:-1])
            is_read = self._json and self._json.take_values(policy.value)
            if not is_read or values is None or len(values) != auction.features.rows:
                return None
        predicted = policy.predictor(self.state, self.variant, self._calibrated).of_auction(auction)
        traffic.see(self.state, self.variant, auction, predicted.probabilities[0])
        return self._choices(policy.choose(Candidates.of(predicted, values)))

    def choose(
        self, rows: Sequence[Row], context: Row | None, policy: Policy, traffic: Traffic
    ) -> Answer:
        predictor = policy.predictor(self.state, self.variant, self._calibrated)
        if not (parts := self._predicted(rows, context, predictor, traffic)):
            return self._choices(NO_CHOICES)
        candidates = Candidates.joined([Candidates.of(each) for each in parts])
        if policy.value:
            cells = cells_of(merged(rows, context), policy.value)
            values = plain_values(cells)
            if values is None:
                row = next(n for n, cell in enumerate(cells) if plain_values([cell]) is None)
                with blaming_context(context):
                    raise BadRowError(row, policy.value, f"This {NO_VALUE}")
            candidates = candidates._replace(values=values)
        return self._choices(policy.choose(candidates))

    def _choices(self, choices: Choices) -> Answer:
        columns = {name: own.tolist() for name, own in choices.columns().items()}
        rows = zip(*columns.values(), strict=True)
        return {
            "model": self.digest,
            "choices": [dict(zip(columns, row, strict=True)) for row in rows],
        }

    def _of_auction(self, auction: Auction, uncertain: bool, traffic: Traffic) -> _Scores:
        predictor, scores = self._predictor, None
        if uncertain:
            predictor = Predictor(self.state, [self.variant], self._calibrated, uncertain)
        elif auction.features.rows == 1 and not auction.context:
            with self.state.lock:
                plain = self._rows.plain_probability(auction.features)
                if plain is not None:
                    scores = np.array([plain]), None
            if scores and (layer := predictor.layer):
                scores = layer.apply(self.variant, scores[0], auction.slice_keys), None
        if scores is None:
            predicted = predictor.of_auction(auction)
            traffic.see(self.state, self.variant, auction, predicted.probabilities[0])
            return predicted.probabilities[0], predicted.scored.uncertainties
        traffic.see(self.state, self.variant, auction, scores[0])
        return scores

    def _answer(self, parts: list[_Scores], uncertain: bool) -> Answer:
        answer: Answer = {"model": self.digest, "probabilities": []}
        if uncertain:
            answer["uncertainties"] = []
        for probabilities, uncertainties in parts:
            answer["probabilities"] += probabilities.tolist()
            if uncertainties is not None:
                answer["uncertainties"] += uncertainties.tolist()
        return answer

    def check_context(self, rows: Sequence[Row], context: Row | None) -> None:
        if not context:
            return
        too_many = len(context) * len(rows) > limits.FEATURES_IN_REQUEST
        if too_many or len(to_json(context)) * len(rows) > limits.MERGED_BYTES:
            raise BadRowError(
                None,
                None,
                f"Counted once for each row, the limit of a context is {limits.MERGED_BYTES:,} bytes "
                f"and {limits.FEATURES_IN_REQUEST:,} keys. Send fewer rows at a time.",
            )
        try:
            check_apart(rows, context, str if self.state.trained_schema.sparse else normal_name)
        except DataError as error:
            raise BadRowError(error.line and error.line - 1, error.column, error.reason) from None
        with blaming_context(context):
            self._check_rows([context])

    def check(self, rows: Sequence[Row], by: Column | None = None) -> None:
        """Raise the error that learning the rows would raise, if any."""
        self._check_rows(rows)
        column = self.state.trained_schema.weight
        for number, row in enumerate(rows if column else ()):
            try:
                weight_of(row, column)
            except DataError as error:
                raise BadRowError(number, column, str(error)) from None
        self._check_times(rows)
        if self._rows.plain_auction(rows, by) is None:
            for _ in self._batches(rows, by):
                pass

    def _check_times(self, rows: Sequence[Row]) -> None:
        """Refuse bad times. `train` reads them from the joined file."""
        column, time_format = self.state.trained_schema.time, self.state.settings.time_format
        if not (column and time_format):
            return
        wanted = normal_name(column)
        keys = {key for key in set().union(*rows) if normal_name(key) == wanted}
        found = [(n, key) for n, row in enumerate(rows) for key in keys if row.get(key) is not None]
        texts = array_of([str(rows[number][key]) for number, key in found])
        for place in np.flatnonzero(np.isinf(times.seconds_of(Grid.of(texts), 0, time_format))):
            raise BadRowError(*found[place], f"The model's time_format is {time_format}.")

    def _check_rows(self, rows: Sequence[Row]) -> None:
        if not self.state.trained_schema.sparse:
            _check_repeated_keys(rows)
        for number, row in enumerate(rows):
            if not _SCALARS.issuperset(map(type, row.values())):
                for column, value in row.items():
                    if type(value) not in _SCALARS:
                        self._check_items(number, column, value)

    def _check_items(self, number: int, column: str, value: Any) -> None:
        if normal_name(column) in self._single_valued:
            raise BadRowError(
                number, column, "This column takes one value, not a list or an object."
            )
        is_named = isinstance(value, dict)
        if is_named and normal_name(column) in self._objects:
            for key, inner in value.items():
                if type(inner) not in _SCALARS:
                    self._check_items(number, f"{column.strip()}.{key.strip()}", inner)
            return
        is_flat = _SCALARS.issuperset(map(type, value.values() if is_named else value))
        if not is_flat or (is_named and not self.state.trained_schema.sparse):
            raise BadRowError(
                number,
                column,
                "A value may nest no deeper than a flat list. Give parts as keys, such as user.city.",
            )

    def _batches(self, rows: Sequence[Row], by: Column | None) -> Iterator[Batch]:
        features = 0
        try:
            for batch in self._rows.batches(rows, by) if rows else ():
                features += len(batch.features.keys)
                if features > limits.FEATURES_IN_REQUEST:
                    raise DataError(
                        f"The limit of a request is {limits.FEATURES_IN_REQUEST:,} features."
                    )
                yield batch
        except DataError as error:
            row = error.line and error.line - 1
            raise BadRowError(row, error.column, error.reason) from None


def _check_repeated_keys(rows: Sequence[Row]) -> None:
    """Refuse a row with two keys for one column. The encoder misses this if one is empty."""
    keys = set().union(*rows)
    if len(set(map(normal_name, keys))) < len(keys):
        for number, row in enumerate(rows):
            firsts: dict[str, str] = {}
            for key in row:
                first = firsts.setdefault(normal_name(key), key)
                if first != key:
                    raise BadRowError(number, key, f"It is {quoted(first)}, given twice in a row.")


def sample_rows(state: State) -> list[Row]:
    """Return made-up rows that use the same kernels as real ones, for warming up."""
    schema = state.trained_schema
    names = [c.name for c in schema.columns if c.holds and c.name != schema.stage]
    return [{"": "a"}] if schema.sparse else [dict.fromkeys(names, "1"), {}]
