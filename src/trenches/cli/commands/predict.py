"""trenches predict"""

import argparse

import pyarrow as pa

from trenches.cells.arrays import plain
from trenches.cells.respelling import as_uuid_text
from trenches.cli.common import scoring_job
from trenches.errors import SettingsError
from trenches.jobs import scoring
from trenches.jobs.predictor import Predictor
from trenches.output.tables import nullable, table_writer
from trenches.readers.block import Block, Header
from trenches.schema.roles import matching, missing_column


def run(args: argparse.Namespace) -> None:
    job = scoring_job(args, [args.output])
    variant = job.state.variant(args.variant)
    predictor = Predictor(job.state, [variant], args.calibrated, args.uncertainty)
    kept: list[str] | None = None
    with table_writer(args.output, threads=job.settings.thread_count) as write:
        for batch, predicted in scoring.predict(job, predictor, args.keep):
            block = batch.block
            kept = _kept_names(args.keep, block.header) if kept is None else kept
            absent = [name for name in kept if name not in block.header]
            if absent and not block.header.is_open:
                raise missing_column(block.header, absent[0], "which --keep names")
            columns = {name: _kept(block, name) for name in kept}
            found = {"probability": predicted.probabilities[0]}
            found |= {"uncertainty": predicted.uncertainties} if args.uncertainty else {}
            for name, values in found.items():
                if name in columns:
                    raise SettingsError(
                        f"--keep cannot copy {name!r}: the output has a column of that name."
                    )
                columns[name] = nullable(batch.for_every_row(values))
            write(pa.record_batch(columns))


def _kept(block: Block, name: str) -> pa.Array:
    """Return an input column to copy to the output, or nulls if the block lacks it."""
    if name not in block.header:
        return pa.nulls(len(block), pa.string())
    return plain(as_uuid_text(block.array(block.header.index(name))))


def _kept_names(patterns: list[str], header: Header) -> list[str]:
    parts = {name for parent in header.parents for name in header.parts_of(parent)}
    whole = [name for name in header.names if name not in parts]
    return [name for each in patterns for name in matching(each, header, whole, "keep")]
