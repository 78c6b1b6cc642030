"""Times as epoch seconds, from numbers in any usual unit or from dates."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_nbm.data.columns import plain
from bayes_nbm.data.ids import factorize
from bayes_nbm.data.numbers import as_text, cast, parse_numbers, to_floats
from bayes_nbm.data.table import Format, Table

SPREADSHEET_DAY_OF_EPOCH = 25_569
DAY_AND_MONTH = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})((?:\D.*)?)$"
# A date in words must spell out day, month and year, or the parser would fill in today's.
FULL_DATE = (
    r"\d{4}\D+\d+\D+\d|\d\W*[A-Za-z]{3,}\W*\d\d|[A-Za-z]{3,}\W*\d+\D+\d\d|\d(?:st|nd|rd|th) "
)


def parse_times(table: Table, position: int, options: Format) -> np.ndarray:
    """Epoch seconds, NaN where a cell is empty. A time with no zone is taken as UTC."""
    column = table.columns[position]
    if column.dtype.kind == "M":
        return _seconds(pd.to_datetime(column, utc=True))
    if (times := _plain_iso(column)) is not None:
        return times
    times = parse_numbers(column)
    if table.header and plain(table.header[position]).endswith("date"):
        serial = (times > 20_000) & (times < 80_000)  # A spreadsheet's days, from 1954 to 2119.
        times[serial] = np.round((times[serial] - SPREADSHEET_DAY_OF_EPOCH) * 86_400)
    _to_seconds(times)
    written = np.isinf(times)
    if written.any():
        rows, distinct = factorize(column if written.all() else column[written])
        text = pd.Series([str(cell).strip() for cell in distinct.tolist()], dtype=object)
        dates, ambiguous = _parse_dates(text, options)
        times[written] = dates[rows]
        if not options.lenient:
            unsure = written.copy()
            unsure[written] = ambiguous[rows]
            problem = (
                "the date {} could be day-month or month-day; set --day-first or --month-first"
            )
            table.refuse(unsure, position, problem)
            order = {None: "", True: " with the day first", False: " with the month first"}
            problem = f"the time {{}} is neither a number nor a date{order[options.day_first]}"
            table.refuse(written & np.isnan(times), position, problem)
    return times


def _plain_iso(column: pd.Series) -> np.ndarray | None:
    """A column of nothing but ISO 8601 times is read by Arrow, with no Python object per row."""
    if column.dtype.kind not in "biuf":
        text = as_text(column)
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):
                return to_floats(text, partial(_iso_seconds, zone=zone))
    return None


def _iso_seconds(text: pa.Array, zone: str | None) -> pa.Array:
    micros = cast(text, pa.timestamp("us", zone)).cast(pa.int64())
    return pc.divide(micros.cast(pa.float64(), safe=False), 1e6)


def _to_seconds(numbers: np.ndarray) -> None:
    """Convert in place. A number's size tells its unit: 1e11 is 1973 in ms and 5138 in seconds."""
    for low, high, pattern in (19e6, 21e6, "%Y%m%d"), (19e12, 21e12, "%Y%m%d%H%M%S"):
        rows = np.flatnonzero((numbers > low) & (numbers < high))
        if len(rows):
            codes, digits = pd.factorize(numbers[rows].astype(np.int64))
            dates = _strptime(pd.Series(digits.astype(str)), pattern)[codes]
            numbers[rows] = np.where(np.isnan(dates), numbers[rows], dates)
    for smallest, per_second in (1e17, 1e9), (1e14, 1e6), (1e11, 1e3):
        numbers[(numbers >= smallest) | (numbers <= -smallest)] /= per_second


def _parse_dates(text: pd.Series, options: Format) -> tuple[np.ndarray, np.ndarray]:
    """Seconds (NaN where unreadable or ambiguous), and where day and month could be swapped."""
    # Apart, because pandas 2 gives a time with no zone the zone of the one before it.
    iso, zoned = text.str.match(r"\d{4}\D"), text.str.contains(r"\d[T ]\d.*[-+Z]")
    seconds = np.fmax(*(_strptime(text.where(iso & z), "ISO8601") for z in (zoned, ~zoned)))
    ambiguous = np.zeros(len(text), bool)
    parts = text[np.isnan(seconds)].str.extract(DAY_AND_MONTH).dropna()
    if len(parts):
        first, second, year = (parts[k].map(int) for k in range(3))
        year = year.mask(year < 69, year + 2000).mask(year.between(69, 99), year + 1900)
        day_first = first > 12
        if options.day_first is not None:
            day_first[:] = options.day_first
        elif not options.lenient and day_first.any() != (second > 12).any():
            day_first[:] = day_first.any()
        else:
            ambiguous[parts.index] = (first <= 12) & (second <= 12) & (first != second)
        day, month = first.where(day_first, second), second.where(day_first, first)
        dates = _seconds(
            pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce", utc=True)
        )
        codes, clocks = pd.factorize(parts[3].str.strip(" ,T"))
        seconds[parts.index] = dates + _strptime("1970-01-01 " + pd.Series(clocks), "mixed")[codes]
    rest = text[np.isnan(seconds)].drop(parts.index, errors="ignore")
    rest = rest[rest.str.contains(FULL_DATE)]
    seconds[rest.index] = _strptime(rest, "mixed")
    return np.where(ambiguous, np.nan, seconds), ambiguous


def _strptime(text: pd.Series, pattern: str) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return _seconds(pd.to_datetime(text, format=pattern, errors="coerce", utc=True))


def _seconds(dates: pd.Series) -> np.ndarray:
    stamps = dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "s")
