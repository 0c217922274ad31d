"""Make a new cell of a sheet show as the other cells of its column do.

A cell holds a date, a percentage or an amount of money as a bare number. Its style, which is a
position in a list that the whole workbook shares, has the number format that says which it is.
"""

import collections
import copy
import datetime
from collections.abc import Iterable
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from jisrc.files.packages import Package, numbered

GENERAL = 0
# These built-in formats serve for a column in which no cell has a format of time.
TIMES = {datetime.date: 14, datetime.datetime: 22, datetime.time: 21, datetime.timedelta: 46}
# These built-in formats of time depend on the language, so openpyxl has no codes for them.
EAST_ASIAN_TIMES = {*range(27, 37), *range(50, 59)}


class NumberFormats:
    """The number formats of a workbook's styles, and how often each column of a sheet uses them."""

    def __init__(self, package: Package, rows: Iterable[Any]) -> None:
        self.package = package
        self.part = next(iter(package.links(package.book, "styles").values()), "")
        self.styles, codes = list[Any](), dict(BUILTIN_FORMATS)
        if self.part in package.members:
            self.styles = package[self.part].findall("{*}cellXfs/{*}xf")
            for custom in package[self.part].iterfind("{*}numFmts/{*}numFmt"):
                codes[int(custom.get("numFmtId"))] = custom.get("formatCode")
        self.of_time = EAST_ASIAN_TIMES | {at for at, code in codes.items() if is_date_format(code)}
        self.formats = {
            str(place): int(style.get("numFmtId", GENERAL))
            for place, style in enumerate(self.styles)
        }
        self.added: dict[tuple[str, int], str] = {}
        self.used = collections.defaultdict[int, collections.Counter[int]](collections.Counter)
        for row in rows if any(self.formats.values()) else ():
            for column, cell in numbered(row).items():
                if cell.get("t", "n") in ("n", "d") and cell.findtext("{*}v"):
                    self.used[column][self.formats.get(cell.get("s", "0"), GENERAL)] += 1
        from_1904 = "{*}workbookPr[@date1904='%s']"
        on_mac = any(package[package.book].findall(from_1904 % yes) for yes in ("1", "true"))
        self.epoch = MAC_EPOCH if on_mac else WINDOWS_EPOCH

    def stored(self, value: Any) -> Any:
        """What a cell holds for a value, which is a number of days for a time or a duration."""
        return to_excel(value, self.epoch) if type(value) in TIMES else value

    def style(self, own: str, column: int, value: Any) -> str:
        """The style for a value in a hole that has the style `own`.

        A number keeps any format for numbers that its hole has. Otherwise the style is like `own`,
        but with the column's most common format that suits the value.
        """
        if isinstance(value, str | bool) or own not in self.formats:
            return own
        is_time, present = type(value) in TIMES, self.formats[own]
        if not is_time and present != GENERAL and present not in self.of_time:
            return own
        common = (at for at, _ in self.used[column].most_common())
        suitable = (at for at in common if (at in self.of_time) == is_time)
        wanted = next(suitable, TIMES.get(type(value), GENERAL))
        return own if wanted == present else self.with_format(own, wanted)

    def with_format(self, own: str, wanted: int) -> str:
        """A style that differs from `own` in its number format, which is added on first use."""
        if (own, wanted) not in self.added:
            style = copy.deepcopy(self.styles[int(own)])
            style.attrib.update({"numFmtId": str(wanted), "applyNumberFormat": "1"})
            listing = self.package.edit(self.part).find("{*}cellXfs")
            listing.append(style)
            listing.set("count", str(count := len(listing.findall("{*}xf"))))
            self.added[own, wanted] = str(count - 1)
        return self.added[own, wanted]
