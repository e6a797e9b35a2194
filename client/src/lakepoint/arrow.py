"""From values as JSON spells them back to Arrow's types, exactly.

It works a column at a time, so that pyarrow does the work on each value wherever it can.
"""

from __future__ import annotations

import base64
import datetime as dt
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import pandas

    from lakepoint.results import Column, Row

Values = list[Any]

UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
EPOCH_DAY = dt.date(1970, 1, 1).toordinal()
DAYS_IN_400_YEARS = 146_097
DECIMAL128_DIGITS = 38


def _converted(values: Values, read: Callable[[Any], Any], data_type: pa.DataType) -> pa.Array:
    return pa.array([None if value is None else read(value) for value in values], data_type)


def _parsed(texts: Values, data_type: pa.DataType) -> pa.Array:
    return pa.array(texts, pa.string()).cast(data_type)


def _days(date: str) -> int:
    """Since 1970, for any year: the calendar repeats every 400."""
    year, month, day = map(int, date.rsplit("-", 2))
    cycles, year = divmod(year - 1, 400)
    return dt.date(year + 1, month, day).toordinal() + cycles * DAYS_IN_400_YEARS - EPOCH_DAY


def _ticks(clock: str, digits: int) -> int:
    fraction = clock[9:].rstrip("Z0")
    if len(fraction) > digits:
        raise OverflowError(f"Arrow cannot hold both the nanoseconds of {clock} and years outside 1677 to 2262")
    seconds = int(clock[:2]) * 3600 + int(clock[3:5]) * 60 + int(clock[6:8])
    return int(f"{seconds}{fraction:0<{digits}}")


def _dates(texts: Values) -> pa.Array:
    try:
        return _parsed(texts, pa.date32())
    except pa.ArrowInvalid:  # pyarrow reads only years of four digits.
        return _converted(texts, _days, pa.date32())


def _far_timestamps(texts: Values, unit: str, zone: str | None) -> pa.Array:
    def read(text: str) -> Any:
        date, _, clock = text.partition("T")
        return _days(date) * 86_400 * 10 ** UNIT_DIGITS[unit] + _ticks(clock, UNIT_DIGITS[unit])

    try:
        return _converted(texts, read, pa.timestamp(unit, zone))
    except OverflowError:
        if unit != "ns":
            raise
        # Spark's INT96 times are nanoseconds by type, but reach years such as 9999, which only microseconds hold.
        return _far_timestamps(texts, "us", zone)


def _timestamps(texts: Values, unit: str, zone: str | None = None) -> pa.Array:
    # Some versions of pyarrow let a count of nanoseconds wrap around.
    if unit != "ns" or all("1678" < text < "2262" for text in texts if text):
        with suppress(pa.ArrowInvalid):
            return _parsed(texts, pa.timestamp(unit, zone))
    return _far_timestamps(texts, unit, zone)


def _decimal(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= DECIMAL128_DIGITS else pa.decimal256)(precision, scale)


def _scalars(type_name: str, values: Values) -> pa.Array:
    kind, _, rest = type_name.partition("(")
    arguments = rest.rstrip(")").split(",")
    match kind:
        case "timestamp":
            return _timestamps(values, *arguments)
        case "time":
            unit = arguments[0]
            data_type = (pa.time32 if unit in ("s", "ms") else pa.time64)(unit)
            return _converted(values, lambda text: _ticks(text, UNIT_DIGITS[unit]), data_type)
        case "date":
            return _dates(values)
        case "decimal":
            return _parsed(values, _decimal(*map(int, arguments)))
        case "int128":
            return pa.array(values, _decimal(DECIMAL128_DIGITS, 0))
        case "binary":
            return _converted(values, base64.b64decode, pa.binary())
        case "uuid":
            return _converted(values, lambda text: uuid.UUID(text).bytes, pa.binary(16)).cast(pa.uuid())
        case "float16" | "float32" | "float64":
            return _converted(values, float, pa.float64()).cast(pa.type_for_alias(kind))
        case _:
            return pa.array(values, pa.type_for_alias(kind))


def _pairs(entries: Any) -> Iterable[tuple[Any, Any]]:
    return entries.items() if isinstance(entries, dict) else [(pair["key"], pair["value"]) for pair in entries]


def _members(columns: Iterable[Column], rows: list[Row]) -> dict[str, pa.Array]:
    return {column.name: _array(column, [row.get(column.name) for row in rows]) for column in columns}


def _array(column: Column, values: Values) -> pa.Array:
    if not column.fields:
        return _scalars(column.type, values)
    nulls = pa.array([value is None for value in values], pa.bool_())
    if column.type.startswith("struct"):
        members = _members(column.fields, [value or {} for value in values])
        return pa.StructArray.from_arrays(list(members.values()), list(members), mask=nulls)
    groups = [value or () for value in values]
    offsets = pa.array(accumulate(map(len, groups), initial=0), pa.int32())
    if column.type.startswith("list"):
        return pa.ListArray.from_arrays(
            offsets, _array(column.fields[0], list(chain.from_iterable(groups))), mask=nulls
        )
    pairs = list(chain.from_iterable(map(_pairs, groups)))
    keys, items = (_array(field, [pair[side] for pair in pairs]) for side, field in enumerate(column.fields))
    return pa.MapArray.from_arrays(offsets, keys, items, mask=nulls)


def to_table(columns: Iterable[Column], rows: list[Row]) -> pa.Table:
    return pa.table(_members(columns, rows))


def to_frame(table: pa.Table) -> pandas.DataFrame:
    import pandas

    def dtype(data_type: pa.DataType) -> Any:
        if pa.types.is_integer(data_type):
            return pandas.api.types.pandas_dtype(str(data_type).title().replace("Uint", "UInt"))
        if pa.types.is_nested(data_type):
            return pandas.ArrowDtype(data_type)
        return pandas.BooleanDtype() if pa.types.is_boolean(data_type) else None

    return table.to_pandas(types_mapper=dtype)
