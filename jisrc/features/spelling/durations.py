"""Durations and times of day, such as 1:05:30 or 2 days 04:00:00. Their value is in seconds."""

import dataclasses
import datetime
import re
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from jisrc.features.spelling.base import DECLARE, Conventions, Sense
from jisrc.features.spelling.cells import text

DAY = 86400
CLOCK = (
    r"(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?P<half> ?[AaPp][Mm])?"
)
SPAN = re.compile(rf"(?:(?P<days>-?\d+) days?,? \+?|(?P<minus>-))?{CLOCK}")
# The fraction of a column's distinct cells that must be durations.
LEAST_FRACTION = 0.9


def clock_seconds(parts: re.Match[str]) -> float:
    """The seconds that a match of `CLOCK` stands for."""
    hours = int(parts["hours"])
    if parts["half"]:
        hours = hours % 12 + 12 * ("p" in parts["half"].lower())
    return 3600 * hours + 60 * int(parts["minutes"]) + float(parts["seconds"] or 0)


class Clock(NamedTuple):
    """How hours, minutes and seconds are written."""

    hour_digits: int = 2
    second_digits: int = 2  # the point and decimals included, and 0 if no seconds are shown
    half: str = ""  # the mark of the afternoon on a clock of 12 hours

    @classmethod
    def of(cls, matches: Sequence[re.Match[str]]) -> "Clock":
        return cls(
            min(len(parts["hours"]) for parts in matches),
            max(len(parts["seconds"] or "") for parts in matches),
            (matches[0]["half"] or "").translate(str.maketrans("Aa", "Pp")),
        )

    def write(self, value: float) -> str:
        places = max(self.second_digits - 3, 0)
        minutes, seconds = divmod(round(value, places), 60)
        (hours, minutes), half = divmod(int(minutes), 60), self.half
        if half:
            half = half if hours % 24 >= 12 else half.translate(str.maketrans("Pp", "Aa"))
            hours = hours % 12 or 12
        end = f":{seconds:0{self.second_digits}.{places}f}" if self.second_digits else ""
        return f"{hours:0{self.hour_digits}}:{minutes:02}{end}{half}"


@dataclasses.dataclass(frozen=True)
class DurationSpelling:
    """A `Spelling` of durations. Two fields, as in 13:45, are hours and minutes."""

    sense: ClassVar[Sense] = "duration"
    cell: str = "span"  # what is written: a "span", a "time" of day, or "text"
    clock: Clock = Clock()  # noqa: RUF009 (a tuple cannot change)
    days: bool = False  # whether text counts whole days apart

    def read(self, cell: Any) -> float | None:
        if isinstance(cell, datetime.timedelta | np.timedelta64):
            return pd.Timedelta(cell).total_seconds()
        if not (parts := SPAN.fullmatch(text(cell))):
            return None
        return DAY * int(parts["days"] or 0) + clock_seconds(parts) * (-1 if parts["minus"] else 1)

    def write(self, value: float) -> Any:
        if self.cell == "span":
            return pd.Timedelta(datetime.timedelta(seconds=value))
        if self.cell == "time":
            return (datetime.datetime.min + datetime.timedelta(seconds=value % DAY)).time()
        if self.days:
            return f"{value // DAY:.0f} days {self.clock.write(value % DAY)}"
        return "-" * int(value < 0) + self.clock.write(abs(value))

    def in_text(self, textual: bool) -> Self:
        if textual == (self.cell == "text"):
            return self
        return dataclasses.replace(self, cell="text" if textual else "span")

    def remedy(self, cell: Any) -> str:
        return f"is not a time or a duration such as 1:05:30; {DECLARE}"


class DurationEvidence:
    """The `Evidence` that a column holds durations or times of day."""

    proof = Conventions()

    def __init__(self, cells: Sequence[Any], count: int) -> None:
        self.cells = [cell for cell in cells if DurationSpelling().read(cell) is not None]
        self.fits = len(self.cells) >= LEAST_FRACTION * len(cells) > 0

    def spelling(self, conventions: Conventions) -> DurationSpelling:
        texts = [cell for cell in self.cells if isinstance(cell, str)]
        if matches := [parts for cell in texts if (parts := SPAN.fullmatch(text(cell)))]:
            days = any(parts["days"] for parts in matches)
            return DurationSpelling("text", Clock.of(matches), days)
        times = [isinstance(cell, datetime.time) for cell in self.cells]
        return DurationSpelling("time" if times and all(times) else "span")
