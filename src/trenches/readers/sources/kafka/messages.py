"""Takes a topic's messages from given offsets on, up to given ends or for ever."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message

from trenches import limits
from trenches.errors import DataError, Place, StoreError
from trenches.readers.request import Request
from trenches.readers.sources.kafka.connection import Connection

_MESSAGES_AT_ONCE, _POLL_SECONDS = 2048, 0.05
_SECONDS_BETWEEN_LOOKS = 10
_OUT_OF_RANGE = KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE
GO_ON_ADVICE = (
    "To go on from the oldest message that is left, put auto.offset.reset=earliest in a file, and "
    "name it with --kafka-config."
)


class Messages(NamedTuple):
    values: list[Any]
    """Bytes, or None for a deletion."""
    partitions: np.ndarray
    offsets: np.ndarray


class StoppedError(Exception):
    """The job wants no more rows."""


def messages_of(
    connection: Connection,
    name: str,
    starts: dict[int, int],
    ends: dict[int, int] | None,
    request: Request,
) -> Iterator[Messages]:
    """Yield what has come, which may be nothing, about every 50 ms or sooner."""
    reading = {n: start for n, start in starts.items() if ends is None or start < ends[n]}
    connection.assign(reading)
    last_heard = last_look = time.monotonic()
    while reading:
        found = connection.consume(_MESSAGES_AT_ONCE, _POLL_SECONDS)
        if found is None or request.stop.is_set():
            raise StoppedError
        now, finished = time.monotonic(), set[int]()
        last_heard = now if found else last_heard
        if any(map(Message.error, found)):
            finished = _partitions_at_end(connection, name, [m for m in found if m.error()])
            found = [message for message in found if not message.error()]
        values = list(map(Message.value, found))
        partitions, offsets = (
            np.fromiter(map(part, found), np.int64, len(found))
            for part in (Message.partition, Message.offset)
        )
        if ends is not None:
            own_ends = np.array([ends.get(n, 0) for n in range(max(ends) + 1)])[partitions]
            finished.update(partitions[offsets + 1 >= own_ends].tolist())
            if not (is_kept := offsets < own_ends).all():
                values = [value for value, kept in zip(values, is_kept, strict=True) if kept]
                partitions, offsets = partitions[is_kept], offsets[is_kept]
            for number in finished & reading.keys():
                connection.pause(number)
                del reading[number]
            if now - last_heard > limits.KAFKA_SECONDS:
                raise connection.unreachable()
        elif now - last_look > _SECONDS_BETWEEN_LOOKS:
            added = dict.fromkeys(connection.new_partitions(reading), OFFSET_BEGINNING)
            connection.assign(added)
            reading, last_look = reading | added, time.monotonic()
            if connection.problem and now - last_heard > limits.KAFKA_SECONDS:
                said = f"{connection.unreachable()} Waiting for it."
                request.notices.warn(said, about=f"silent since {last_heard}")
        yield Messages(values, partitions, offsets)
        if now - last_heard < limits.KAFKA_SECONDS:  # The job's own pauses are not the broker's.
            last_heard += max(0, time.monotonic() - now - _POLL_SECONDS)


def _partitions_at_end(connection: Connection, name: str, events: list[Any]) -> set[int]:
    """Return the partitions that have no more for now, and raise if any event is an error."""
    for event in events:
        error = event.error()
        if error.code() in _OUT_OF_RANGE:
            raise DataError(
                "the messages that come next were deleted before they were read, by retention or "
                f"because the topic was made anew. {GO_ON_ADVICE}",
                place=Place(f"{name}, partition {event.partition()}"),
            )
        if error.code() != KafkaError._PARTITION_EOF and not error.retriable():
            raise StoreError(f"{name}: {connection.text_of(error)}")
    return {each.partition() for each in events if each.error().code() == KafkaError._PARTITION_EOF}
