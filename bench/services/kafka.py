"""librdkafka's mock cluster, which speaks Kafka's protocol. It keeps 5 MB of each partition."""

import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import confluent_kafka


def _call(name: str, *arguments: Any, returns: Any = ctypes.c_int) -> Any:
    """Call the library that `confluent_kafka` has loaded, which has no Python for its mock."""
    folder = Path(confluent_kafka.__file__).parent
    function = getattr(ctypes.CDLL(str(next(folder.glob("cimpl*.so")))), f"rd_kafka_{name}")
    function.restype = returns
    return function(*arguments)


class MockCluster:
    def __init__(self) -> None:
        settings = ctypes.c_void_p(_call("conf_new", returns=ctypes.c_void_p))
        _call("conf_set", settings, b"log_level", b"0", None, 0)
        self._client = ctypes.c_void_p(_call("new", 0, settings, None, 0, returns=ctypes.c_void_p))
        cluster = _call("mock_cluster_new", self._client, 1, returns=ctypes.c_void_p)
        self._cluster = ctypes.c_void_p(cluster)
        self.address = _call(
            "mock_cluster_bootstraps", self._cluster, returns=ctypes.c_char_p
        ).decode()
        self._ask("set_controller_id", 1)

    def _ask(self, name: str, *arguments: Any) -> None:
        if failure := _call(f"mock_{name}", self._cluster, *arguments):
            raise RuntimeError(f"{name} failed with {failure}")

    def create(self, topic: str, partitions: int = 1) -> str:
        """Return the new topic's URL."""
        self._ask("topic_create", topic.encode(), partitions, 1)
        return f"kafka://{self.address}/{topic}"

    def send(
        self, topic: str, messages: Iterable[Any], partitions: int = 1, batch: int = 500
    ) -> None:
        """Send the messages to the partitions in turn. One fetch gives one batch of a partition."""
        settings: Any = {"bootstrap.servers": self.address, "log_level": 0, "linger.ms": 200}
        settings |= {"batch.num.messages": batch, "enable.idempotence": True}
        producer = confluent_kafka.Producer(settings | {"queue.buffering.max.messages": 0})
        for number, message in enumerate(messages):
            producer.produce(topic, message, partition=number % partitions)
        if producer.flush(120):
            raise RuntimeError("Some messages were not delivered.")

    def delete(self, topic: str) -> None:
        self._ask("topic_delete", topic.encode())

    def fail(self, request: int, errors: list[int]) -> None:
        """Answer the next requests of a kind, given by its API key, with these error codes."""
        codes = (ctypes.c_int * len(errors))(*errors)
        count = ctypes.c_size_t(len(errors))
        _call("mock_push_request_errors_array", self._cluster, request, count, codes)

    def delete_before(self, topic: str, partition: int, offset: int) -> None:
        self._ask("partition_delete_records", topic.encode(), partition, ctypes.c_int64(offset))

    def set_up(self, is_up: bool) -> None:
        self._ask("broker_set_up" if is_up else "broker_set_down", 1)

    def close(self) -> None:
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._client)
