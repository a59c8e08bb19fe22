"""The server under load from wrk: `python -m bench.serving`."""
