"""Takes a topic's messages from given offsets on, up to given ends or for ever."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message

from trenches import limits
from trenches.errors import DataError, Place, StoreError
from trenches.notices import Notices
from trenches.readers.request import Request, StoppedError
from trenches.readers.sources.kafka.connection import Connection

_MESSAGES_AT_ONCE, _POLL_SECONDS = 2048, 0.05
_SECONDS_BETWEEN_LOOKS = 10
_OUT_OF_RANGE = KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE
# The client fetches again after any error from a broker, but these do not pass by themselves.
_LASTING = KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART
# Any other error of the client's own may mean that it has passed over messages.
_PASSING = KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE
MADE_AGAIN = "the topic was deleted and made again, so the model's offsets do not apply to it."
GO_ON_ADVICE = (
    "To go on from the oldest message that is left, put auto.offset.reset=earliest in a file, and "
    "name it with --kafka-config."
)


class Messages(NamedTuple):
    values: list[Any]
    """Bytes, or None for a deletion."""
    partitions: np.ndarray
    offsets: np.ndarray


def messages_of(
    connection: Connection,
    name: str,
    topic_id: str | None,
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
        if any(map(Message.error, found)):
            events = [message for message in found if message.error()]
            finished = _partitions_at_end(connection, name, events, request.notices)
            found = [message for message in found if not message.error()]
        last_heard = now if found or finished else last_heard
        values = list(map(Message.value, found))
        partitions, offsets = (
            np.fromiter(map(part, found), np.int64, len(found))
            for part in (Message.partition, Message.offset)
        )
        if ends is not None:
            own_ends = np.array([ends.get(n, 0) for n in range(max(ends) + 1)])[partitions]
            finished.update(partitions[offsets + 1 >= own_ends].tolist())
            is_kept = offsets < own_ends
            if not is_kept.all():
                values = [value for value, kept in zip(values, is_kept, strict=True) if kept]
                partitions, offsets = partitions[is_kept], offsets[is_kept]
            for number in finished & reading.keys():
                connection.pause(number)
                del reading[number]
            if now - last_heard > limits.KAFKA_SECONDS:
                raise connection.unreachable()
        elif now - last_look > _SECONDS_BETWEEN_LOOKS:
            if topic := connection.describe_quickly():
                if topic_id and topic.topic_id not in (None, topic_id):
                    raise DataError(f"{MADE_AGAIN} {GO_ON_ADVICE}", place=Place(name))
                added = dict.fromkeys(topic.partitions - reading.keys(), OFFSET_BEGINNING)
                connection.assign(added)
                reading |= added
            last_look = time.monotonic()
            if connection.problem and now - last_heard > limits.KAFKA_SECONDS:
                said = f"{connection.unreachable()} Waiting for it."
                request.notices.warn(said, about=f"silent since {last_heard}")
        yield Messages(values, partitions, offsets)
        if now - last_heard < limits.KAFKA_SECONDS:  # The job's own pauses are not the broker's.
            last_heard += max(0, time.monotonic() - now - _POLL_SECONDS)


def _partitions_at_end(
    connection: Connection, name: str, events: list[Any], notices: Notices
) -> set[int]:
    """Return the partitions that have no more for now, and raise if an error will not pass."""
    for event in events:
        error = event.error()
        code, text = error.code(), connection.text_of(error)
        if code in _OUT_OF_RANGE:
            raise DataError(
                "the messages that come next were deleted before they were read, by retention or "
                f"because the topic was made anew. {GO_ON_ADVICE}",
                place=Place(f"{name}, partition {event.partition()}"),
            )
        # The client looks up its group, though reading needs no rights on that.
        if code in (KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED):
            continue
        is_from_broker = code >= KafkaError.UNKNOWN
        is_passing = code not in _LASTING if is_from_broker else code in _PASSING
        if error.fatal() or not is_passing:
            raise StoreError(f"{name}: {text}")
        connection.problem = text
        notices.note(f"{name}: {text} Trying again.", about=f"Kafka error {code}")
    return {each.partition() for each in events if each.error().code() == KafkaError._PARTITION_EOF}
