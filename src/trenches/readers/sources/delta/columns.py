"""Gives the columns of a data file the names and types that its table has."""

from typing import Any

import pyarrow as pa

PHYSICAL_NAME = "delta.columnMapping.physicalName"


def as_in_table(array: pa.Array, kind: Any, arrow: pa.DataType, by_id: bool) -> pa.Array:
    """Return the array as one type, which is given both as Delta's JSON and as Arrow's."""
    if kind == "variant" or pa.types.is_null(array.type):
        return pa.nulls(len(array), arrow)
    if isinstance(kind, str):
        is_coded = pa.types.is_dictionary(array.type) and array.type.value_type == arrow
        return array if is_coded else array.cast(arrow, safe=not pa.types.is_timestamp(arrow))
    nulls = array.is_null() if array.null_count else None
    if kind["type"] == "struct":
        ids = [(field.metadata or {}).get(b"PARQUET:field_id", b"-1") for field in array.type]
        keys = map(int, ids) if by_id else map(str.strip, array.type.names)
        stored, parts = dict(zip(keys, array.flatten(), strict=True)), []
        for field, typed in zip(kind["fields"], arrow, strict=True):
            name = field["metadata"].get(PHYSICAL_NAME, field["name"]).strip()
            key = field["metadata"]["delta.columnMapping.id"] if by_id else name
            part = stored[key] if key in stored else pa.nulls(len(array))
            parts.append(as_in_table(part, field["type"], typed.type, by_id))
        return pa.StructArray.from_arrays(parts, arrow.names, mask=nulls)
    if kind["type"] == "array":
        array = array.cast(pa.list_(array.type.value_field))
    array = pa.concat_arrays([array])  # Arrow takes no mask beside the offsets of a slice.
    if kind["type"] == "array":
        items = as_in_table(array.values, kind["elementType"], arrow.value_type, by_id)
        return pa.ListArray.from_arrays(array.offsets, items, mask=nulls)
    names = as_in_table(array.keys, kind["keyType"], arrow.key_type, by_id)
    items = as_in_table(array.items, kind["valueType"], arrow.item_type, by_id)
    return pa.MapArray.from_arrays(array.offsets, names, items, mask=nulls)
