"""trenches predict"""

import argparse

import pyarrow as pa

from trenches.cli.common import scoring_job
from trenches.errors import SettingsError
from trenches.features.arrays import plain
from trenches.features.roles import matching, missing_column
from trenches.model import scoring
from trenches.output.tables import nullable, table_writer
from trenches.readers.block import Block, Header


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [args.output])
    kept: list[str] | None = None
    with table_writer(args.output) as write:
        for batch, predicted in scoring.predict(job, args.keep, args.variant):
            block = batch.block
            kept = _kept_names(args.keep, block.header) if kept is None else kept
            absent = [name for name in kept if name not in block.header]
            if absent and not block.header.is_open:
                raise missing_column(block.header, absent[0], "which --keep names")
            columns = {name: _kept(block, name) for name in kept}
            write(pa.record_batch(columns | {"probability": nullable(predicted)}))


def _kept(block: Block, name: str) -> pa.Array:
    if name not in block.header:
        return pa.nulls(len(block), pa.string())
    return plain(block.array(block.header.index(name)))


def _kept_names(patterns: list[str], header: Header) -> list[str]:
    names = [name for each in patterns for name in matching(each, header, header.names, "keep")]
    if "probability" in names:
        raise SettingsError(
            "--keep cannot copy 'probability': the output has a column of that name."
        )
    return names
