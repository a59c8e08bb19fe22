"""Run a command on two cores and write what it cost: `launch.py USAGE.json COMMAND...`.

Linux starts a child's peak memory at its parent's. So the harness, which is large, starts this
script, which imports almost nothing, and this script starts the command.
"""

import json
import os
import sys
import time

CORES = 2


def main(usage_path: str, *command: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    cost = {
        "wall": time.perf_counter() - start,
        "cpu": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * 1024,
    }
    with open(usage_path, "w") as file:  # noqa: PTH123
        json.dump(cost, file)
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main(*sys.argv[1:])
