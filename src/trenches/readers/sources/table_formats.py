"""Recognises the folders of lakehouse tables, whose files hold rows that were replaced or deleted."""

import contextlib
import re

from trenches.errors import DataError, Place, StoreError
from trenches.stores.locations import Location

DELTA, _ICEBERG = "Delta", "Iceberg"
_BY_FOLDER = {"_delta_log": DELTA, ".hoodie": "Hudi"}
_DATA_SUFFIXES = ".parquet", ".orc", ".avro"
_HIVE_TRANSACTIONS = re.compile(r"(delete_)?delta_\d{7,}_\d{7,}.*|base_\d{7,}.*")


def format_of(folder: Location) -> str | None:
    """Return the name of the table's format, if the folder is the root of one."""
    with contextlib.suppress(OSError):
        for name, form in _BY_FOLDER.items():
            if (folder / name).is_dir():
                return form
        metadata = folder / "metadata"
        if metadata.is_dir() and any(
            re.search(r"\.metadata\.json(\.gz)?$", each.name) for each in metadata.iterdir()
        ):
            return _ICEBERG
        if (folder / "snapshot").is_dir() and (folder / "schema" / "schema-0").is_file():
            return "Paimon"
        if _HIVE_TRANSACTIONS.fullmatch(folder.name) and any(
            each.name.startswith(("bucket_0", "_orc_acid")) for each in folder.iterdir()
        ):
            return "transactional Hive"
    return None


def enclosing_table(folder: Location) -> tuple[Location, str] | None:
    """Return the root and the format of the table that the folder is, or lies inside."""
    folder = folder.resolve()
    with contextlib.suppress(StoreError):  # Credentials may not reach the folders above.
        while not (form := format_of(folder)):
            if folder == folder.parent:
                return None
            folder = folder.parent
        return folder, form
    return None


def may_be_part(path: Location) -> bool:
    return path.suffix.lower() in _DATA_SUFFIXES or ".log." in path.name


def refuse_part(name: str, paths: list[Location]) -> None:
    """Refuse some files if the first that could be a table's data file lies in a table."""
    first = next(filter(may_be_part, paths), None)
    table = first and enclosing_table(first.parent)
    if table:
        raise refusal(name, *table)


def refusal(name: str, root: Location, form: str) -> DataError:
    advice = (
        f"Give the table itself: {root}"
        if form == DELTA
        else "Export its live rows to Parquet, and give that folder."
    )
    return DataError(
        f"this is of the {form} table at {root}, whose files include rows that were replaced or "
        f"deleted. {advice}",
        place=Place(name),
    )
