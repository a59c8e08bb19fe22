"""A Kafka client for one topic, and the errors of reaching it. No message quotes a secret."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from trenches import limits
from trenches.errors import SettingsError, StoreError, quoted, suggestion

Result = TypeVar("Result")

_URL = re.compile(r"kafka://([\w.,:\[\]-]+)/([\w.-]+)/?", re.IGNORECASE | re.ASCII)
_SECRET = re.compile(r"password|secret|pem|jaas|token|passphrase|oauthbearer\.config")
_DEFAULTS = {
    "group.id": "trenches",  # The client needs one. It joins no group and commits nothing.
    "fetch.queue.backoff.ms": 10,  # The usual second would starve a reader that is behind.
    "queued.max.messages.kbytes": 2**15,
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
}
_RESETS = {
    **dict.fromkeys(["earliest", "smallest", "beginning"], "earliest"),
    **dict.fromkeys(["latest", "largest", "end"], "latest"),
    **dict.fromkeys(["error", "none", ""]),
}
_SILENT = logging.Logger("kafka", logging.CRITICAL + 1)


class Description(NamedTuple):
    cluster: str
    topic_id: str | None
    """It changes when a topic is made again (KIP-516). Brokers before Kafka 2.8 have none."""
    partitions: list[int]


def client_settings(name: str | None) -> dict[str, str]:
    """Return the settings in a file of `name=value` lines."""
    try:
        text = Path(name).read_text(encoding="utf-8-sig", errors="replace") if name else ""
    except OSError as error:
        raise SettingsError(
            f"kafka_config must name a file of settings: {error.strerror}."
        ) from None
    found = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and line[0] not in "#!":
            if not (pair := re.fullmatch(r"([\w.]+)\s*[=:]\s*(.*)", line)):
                raise SettingsError(f"{name}, line {number}: a setting is written as name=value.")
            found[pair[1].lower()] = pair[2]
    return found


def reset_of(settings: dict[str, str]) -> str | None:
    """Return what the user's `auto.offset.reset` asks for: earliest, latest or nothing."""
    given = settings.get("auto.offset.reset", "").lower()
    if given not in _RESETS:
        raise SettingsError("auto.offset.reset must be earliest, latest or error.")
    return _RESETS[given]


class Connection:
    def __init__(self, url: str, settings: dict[str, str]) -> None:
        found = _URL.fullmatch(url)
        if not found:
            raise SettingsError(
                "Give a topic as kafka://HOST:PORT/TOPIC. Passwords and the client's other settings go "
                "in the file that --kafka-config names."
            )
        brokers, self.topic = found.groups()
        self._url, self.problem, self._is_refused = url, "", False
        self._secrets = [
            value for name, value in settings.items() if _SECRET.search(name) and value
        ]
        self._lock, self._is_closed = threading.Lock(), False
        self._settings: dict[str, Any] = {"client.id": "trenches", **settings, "logger": _SILENT}
        self._settings["bootstrap.servers"] = brokers
        self._admin: AdminClient | None = None
        try:
            self._consumer = Consumer(
                {**_DEFAULTS, **self._settings, **_FIXED, "error_cb": self._note}
            )
        except (KafkaException, ValueError, TypeError) as error:
            raise SettingsError(
                f"The Kafka client refuses its settings: {self.text_of(error)}"
            ) from None

    def text_of(self, error: Any) -> str:
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = cause.str() if isinstance(cause, KafkaError) else str(cause)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return re.sub(r" \(after \d+ms.*", "", " ".join(text.split())).rstrip(".") + "."

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self.problem:
            self.problem = self.text_of(error)
        self._is_refused |= error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)

    def unreachable(self) -> StoreError:
        what = "the broker refuses the client" if self._is_refused else "no broker answers"
        return StoreError(f"{self._url}: {what}. {self.problem}".strip())

    def _retried(self, ask: Callable[[float], Result]) -> Result:
        deadline, seconds = time.monotonic() + limits.KAFKA_SECONDS, 0.5
        while True:
            started = time.monotonic()
            try:
                return ask(seconds)
            except KafkaException as error:
                if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise StoreError(f"{self._url}: {self.text_of(error)}") from None
                self._consumer.poll(max(0.0, started + 0.1 - time.monotonic()))  # Calls `_note`.
                self.problem = self.problem or self.text_of(error)
            if self._is_refused or (left := deadline - time.monotonic()) <= 0:
                raise self.unreachable()
            seconds = min(2 * seconds, left + 0.1)

    def describe(self) -> Description:
        def ask(seconds: float) -> Description:
            found = self._consumer.list_topics(self.topic, seconds)
            error = found.topics[self.topic].error
            if error and error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                others = self._consumer.list_topics(timeout=seconds).topics.keys() - {self.topic}
                hint = suggestion(self.topic, others)
                raise StoreError(f"{self._url}: there is no topic {quoted(self.topic)}.{hint}")
            if error:
                raise KafkaException(error)
            return self._description(found, seconds)

        return self._retried(ask)

    def _description(self, metadata: Any, seconds: float) -> Description:
        topic_id = None
        # Only an admin client gives the id, and it asks the controller.
        if metadata.controller_id in metadata.brokers:
            if self._admin is None:
                self._admin = AdminClient(self._settings | {"allow.auto.create.topics": False})
            topics = TopicCollection([self.topic])
            answers = self._admin.describe_topics(topics, request_timeout=seconds)
            uuid = answers[self.topic].result().topic_id
            if uuid.get_most_significant_bits() or uuid.get_least_significant_bits():
                topic_id = str(uuid)
        partitions = sorted(metadata.topics[self.topic].partitions)
        return Description(metadata.cluster_id or "", topic_id, partitions)

    def ranges(self, partitions: Iterable[int]) -> dict[int, tuple[int, int]]:
        """Return each partition's first offset, and the one after its last."""
        ask = self._consumer.get_watermark_offsets
        return {n: self._retried(partial(ask, TopicPartition(self.topic, n))) for n in partitions}

    def describe_quickly(self) -> Description | None:
        """Return None if no broker answers at once."""
        with self._lock:
            try:
                found = self._description(self._consumer.list_topics(self.topic, 1), 1)
            except (KafkaException, RuntimeError):
                return None
        self.problem = ""
        return found

    def assign(self, offsets: dict[int, int]) -> None:
        self._consumer.incremental_assign(
            [TopicPartition(self.topic, *each) for each in offsets.items()]
        )

    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self.topic, partition)])

    def consume(self, count: int, seconds: float) -> list[Any] | None:
        """Return some messages and events, or None once another thread has closed the client."""
        with self._lock:
            return None if self._is_closed else self._consumer.consume(count, seconds)

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            self._consumer.close()
            self._admin = None
