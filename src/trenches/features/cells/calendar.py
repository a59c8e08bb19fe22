"""The hour and the weekday of a time, in a time zone."""

import zoneinfo
from datetime import datetime

import numpy as np
import pyarrow as pa

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_QUARTER = 900  # Every zone of today is a whole number of quarter hours from UTC.
_EARLIEST, _LATEST = -6e10, 2.5e11  # Well inside the years that Python has.


def column_name(part: str) -> str:
    return f"time.{part}"


def parts(seconds: np.ndarray, zone: str) -> dict[str, pa.Array]:
    """Return the `hour` and the `weekday` of each time, or a null where it is NaN."""
    is_missing = ~((seconds > _EARLIEST) & (seconds < _LATEST))
    quarters, places = np.unique(np.where(is_missing, 0, seconds) // _QUARTER, return_inverse=True)
    local = [datetime.fromtimestamp(q * _QUARTER, zoneinfo.ZoneInfo(zone)) for q in quarters]
    indices = pa.array(places, mask=is_missing)
    hours = pa.array([each.hour for each in local], pa.int64())
    weekdays = pa.array([_WEEKDAYS[each.weekday()] for each in local], pa.string())
    return {"hour": hours.take(indices), "weekday": weekdays.take(indices)}
