"""Takes the value of each message, and no more: `python -m bench.bare_consumer BROKER PARTITIONS COUNT`."""

import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

if __name__ == "__main__":
    broker, partitions, left = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    # It has the one setting of ours that is for speed. With the default, it would pause for seconds.
    consumer = Consumer(
        {"bootstrap.servers": broker, "group.id": "bare", "fetch.queue.backoff.ms": 10}
    )
    consumer.assign([TopicPartition("clicks", n, OFFSET_BEGINNING) for n in range(partitions)])
    start = time.monotonic()
    while left:
        left -= len(list(map(Message.value, consumer.consume(min(left, 2048), 1))))
    print(time.monotonic() - start)
    consumer.close()
