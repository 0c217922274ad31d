"""Dates, with or without a time of day. Their value is the seconds since 1970, in UTC."""

import dataclasses
import datetime
import functools
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jisrc.features.spelling.base import DECLARE, Conventions, Sense
from jisrc.features.spelling.cells import number, spell, text
from jisrc.features.spelling.durations import CLOCK, DAY, Clock, clock_seconds

ISO, EPOCH = "%Y-%m-%d", datetime.datetime(1970, 1, 1)
YEARS, MONTHS = ("%Y", "%y"), ("%b", "%B")
# Of the formats that fit equally many cells, the first is taken, unless day and month are swapped.
FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ".", "")),
    *(f"%d{mark}%m{mark}{year}" for mark in (".", ". ", "/", "-") for year in YEARS),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in YEARS),
    *(
        f"%d{mark}{month}{mark}{year}"
        for mark in (" ", "-", "/", "")
        for month in MONTHS
        for year in YEARS
    ),
    *(f"{month} %d{comma} %Y" for month in MONTHS for comma in (",", "")),
    *(f"{month}{mark}%Y" for month in MONTHS for mark in " -"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%Y %b", "%b-%y"),
]
# A spreadsheet counts days from the end of 1899. These counts are the years from 1941 to 2064.
SERIAL, SERIALS, SERIAL_OF_EPOCH = "serial", (15_000, 60_000), 25_569
STAMP = re.compile(
    rf"(?P<day>.*?\d.*?)(?:(?P<joint>T|,? ){CLOCK}"
    r"(?P<zone> ?(?:Z|UTC|GMT|(?P<ahead>[-+]\d\d):?(?P<rest>\d\d)?))?)?"
)
# The fraction of a column's distinct cells that must be dates, and how many of them are tried.
LEAST_FRACTION, MOST_TRIED = 0.9, 2000
# Years of two digits usually lie in the century that begins here.
FIRST_YEAR = 1969


@functools.lru_cache(2**16)
def _midnight(day: str, form: str, first_year: int = FIRST_YEAR) -> float | None:
    if form == "%Y%m%d" and not re.fullmatch(r"(19|20)\d{6}", day):
        return None
    # 2024-1 is more likely a term than a month.
    if form in ("%Y-%m", "%Y/%m") and len(day) != 7:
        return None
    try:
        moment = datetime.datetime.strptime(day, form)
        if "%y" in form:
            moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
        return (moment - EPOCH).total_seconds()
    except ValueError:
        return None


def _first_year(days: Sequence[str], form: str) -> int:
    """The start of a century that holds these years of two digits with the least gap among them.

    They are read as usual, unless that would tear them apart, as it does 68 and 69.
    """
    years = np.unique([datetime.datetime.strptime(day, form).year for day in days])
    gaps = np.diff(years, append=years[0] + 100)
    widest = len(gaps) - 1 - gaps[::-1].argmax()
    return int(years[widest] + (gaps[widest] + 1) // 2 - 100)


def is_serial(value: float) -> bool:
    """Whether a number could be a date that a spreadsheet shows without its format."""
    return SERIALS[0] < value < SERIALS[1]


def _offset(parts: re.Match[str]) -> int:
    """The seconds by which a cell's zone is ahead of UTC."""
    ahead = parts["ahead"] or "+0"
    return 3600 * int(ahead) + 60 * int(ahead[0] + (parts["rest"] or "0"))


@dataclasses.dataclass(frozen=True)
class DateSpelling:
    """A `Spelling` of dates. It also reads ISO 8601, and dates that are typed as such."""

    sense: ClassVar[Sense] = "date"
    cell: str = "date"  # what is written: a "date", a "day", "text", or a "number" as 20240131
    form: str = ISO
    padded: bool = True  # whether days and months under 10 have a leading zero
    joint: str = " "
    clock: Clock | None = None
    zone: str = ""  # as text has it, or the name of the zone of typed dates
    offset: int = 0
    first_year: int = FIRST_YEAR  # of the century in which years of two digits lie

    def read(self, cell: Any) -> float | None:
        if isinstance(cell, datetime.date | np.datetime64 | pd.Period):
            stamp = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
            return stamp.timestamp()
        if self.form == SERIAL and (count := number(cell)) and is_serial(count):
            return float(round((count - SERIAL_OF_EPOCH) * DAY))
        if not (parts := STAMP.fullmatch(text(cell))):
            return None
        for form in self.form, ISO:
            if (midnight := _midnight(parts["day"], form, self.first_year)) is not None:
                return midnight + (clock_seconds(parts) - _offset(parts) if parts["joint"] else 0)
        return None

    def write(self, value: float) -> Any:
        if self.form == SERIAL:
            count = round(value / DAY + SERIAL_OF_EPOCH, 6)
            return spell(count) if self.cell == "text" else count
        moment = EPOCH + datetime.timedelta(seconds=value + self.offset)
        if self.cell in ("date", "day"):
            return pd.Timestamp(moment) if self.cell == "date" else moment.date()
        form = self.form
        if not self.padded:
            form = form.replace("%d", str(moment.day)).replace("%m", str(moment.month))
        day = moment.strftime(form)
        if self.cell == "number":
            return int(day)
        time = self.clock and self.joint + self.clock.write((value + self.offset) % DAY) + self.zone
        return day + (time or "")

    def in_text(self, textual: bool) -> Self:
        if textual == (self.cell == "text") or self.cell == "number":
            return self
        zone = "Z" * bool(textual and self.zone)
        return dataclasses.replace(self, cell="text" if textual else "date", zone=zone, offset=0)

    def remedy(self, cell: Any) -> str:
        example = self.in_text(True).write(1706659200)
        return f"is not a date like the column's others, as in {example}; {DECLARE}"


class DateEvidence:
    """The `Evidence` that a column holds dates."""

    def __init__(self, cells: Sequence[Any], count: int) -> None:
        cells = cells[:: -(-len(cells) // MOST_TRIED) or 1]
        typed = datetime.date | np.datetime64 | pd.Period
        untyped = [cell for cell in cells if not isinstance(cell, typed)]
        self.n_cells, self.n_typed = len(cells), len(cells) - len(untyped)
        self.typed = [cell for cell in cells if isinstance(cell, datetime.date)]
        self.numeric = not any(isinstance(cell, str) for cell in untyped)
        self.stamps = [
            parts
            for cell in untyped
            if len(word := text(cell)) < 50 and (parts := STAMP.fullmatch(word))
        ]
        days = [parts["day"] for parts in self.stamps]
        some = [day for day in days[:: len(days) // 5 + 1] if re.search(r"\d.*\d", day)]
        tried = [form for form in FORMATS if any(_midnight(day, form) is not None for day in some)]
        counts = {
            form: sum(DateSpelling(form=form).read(day) is not None for day in days)
            for form in tried
        }
        if cells and all(is_serial(number(cell) or 0) for cell in cells[:5]):
            tried, counts = [SERIAL], {SERIAL: sum(is_serial(number(cell) or 0) for cell in cells)}
        self.n_read = max(counts.values(), default=0)
        self.forms = [form for form in tried if counts[form] == self.n_read] or [ISO]

    @property
    def fits(self) -> bool:
        """Numbers are dates only if all of them are."""
        least = 1 if self.forms[0] in ("%Y%m%d", SERIAL) else LEAST_FRACTION
        return self.n_typed + self.n_read >= least * self.n_cells > 0

    @property
    def orders(self) -> dict[bool, str]:
        """The formats that fit and could be confused, by whether the day is first."""
        numeric = [form for form in self.forms[::-1] if re.match(r"%[dm][-/]%[dm]", form)]
        return {form.startswith("%d"): form for form in numeric}

    @property
    def proof(self) -> Conventions:
        return Conventions(day_first=next(iter(self.orders)) if len(self.orders) == 1 else None)

    def spelling(self, conventions: Conventions) -> DateSpelling:
        form = self.forms[0]
        if form == SERIAL:
            return DateSpelling("number" if self.numeric else "text", form)
        if len(orders := self.orders) == 2:
            both = [DateSpelling(form=each).read for each in orders.values()]
            torn = [parts[0] for parts in self.stamps if both[0](parts[0]) != both[1](parts[0])]
            if torn and conventions.day_first is None:
                raise ValueError(
                    f"{torn[0]!r} could have the day or the month first; pass --day-first or "
                    "--month-first (in Python, convert the column to dates)"
                )
            form = orders[bool(conventions.day_first)]
        own = [parts for parts in self.stamps if _midnight(parts["day"], form) is not None]
        if self.n_typed >= len(own):
            moments = [cell for cell in self.typed if isinstance(cell, datetime.datetime)]
            timed = any(moment.time() != datetime.time() for moment in moments)
            zone = str(moments[0].tzinfo or "") if moments else ""
            cell = "day" if self.typed and not moments else "date"
            return DateSpelling(cell, form, clock=Clock() if timed or zone else None, zone=zone)
        padded = not any(re.search(r"(?<!\d)\d(?!\d)", parts["day"]) for parts in own)
        spelling = DateSpelling("number" if self.numeric else "text", form, padded)
        if "%y" in form:
            first_year = _first_year([parts["day"] for parts in own], form)
            spelling = dataclasses.replace(spelling, first_year=first_year)
        if not (clocks := [parts for parts in own if parts["joint"]]):
            return spelling
        first = clocks[0]
        return dataclasses.replace(
            spelling,
            joint=first["joint"],
            clock=Clock.of(clocks),
            zone=first["zone"] or "",
            offset=_offset(first),
        )
