"""Load `trenches serve` with simulated Criteo-shaped rows, on loopback. Needs Linux and wrk."""

import argparse
import shutil
import sys

from bench import machine, report
from bench.serving import auctions, parts
from bench.serving.traffic import CONNECTIONS, Traffic

PARTS = {
    "peer": parts.beside_peer,
    "auction": auctions.over_http,
    "python": auctions.in_python,
    "onnx": auctions.in_onnx_runtime,
    "learning": parts.while_learning,
    "soak": parts.soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    names = ", ".join(PARTS)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{names} (default: all)")
    parser.add_argument("--seconds", type=int, default=5, help="of a run (default: %(default)s)")
    parser.add_argument("--soak", type=int, default=600, metavar="SECONDS", help="default: 600")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"no part {unknown[0]!r}: choose from {names}")
    if min(arguments.seconds, arguments.soak) < 1:
        parser.error("--seconds and --soak must be at least 1")
    if not shutil.which("wrk"):
        sys.exit("Install wrk.")

    versions = ", ".join(f"{name} {version}" for name, version in machine.versions().items())
    print(f"{machine.hardware()}. {versions}. One wrk thread, {CONNECTIONS} connections.\n")
    traffic, targets = Traffic(), []
    for name in arguments.parts or PARTS:
        text, own = PARTS[name](traffic, arguments.soak if name == "soak" else arguments.seconds)
        print(text, end="\n\n", flush=True)
        targets += own
    print(report.targets_table(targets))


if __name__ == "__main__":
    main()
