"""Tell from the first lines of a text file which mark separates its cells."""

import re
import statistics

# The earlier mark wins a tie. The comma comes last, since it may be a decimal mark.
SEPARATORS = "\t;|,"
# Excel takes a first line such as sep=; to name the separator.
DECLARATION = re.compile(r'\ufeff?"?sep=([^\w"\r\n])"?\1*\s*', re.IGNORECASE)
QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]++|"")*+"')
NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# This matches one number, which may have a decimal comma and marks between its thousands.
AMOUNT = re.compile(r"[-+−$€£]?(\d{1,3}([ .,]\d{3})+|\d+)([.,]\d+)?( ?[%€]|[eE][-+]?\d+)?")


def choose_separator(lines: list[str], spaces_likely: bool) -> str:
    """The mark that occurs equally often in the most lines, outside quotes.

    A table of one column gets a mark that it does not have. `spaces_likely` says whether the
    file's name, such as .txt, allows that spaces separate cells that are all words.
    """
    if declared := DECLARATION.fullmatch(lines[0]):
        return declared[1]
    bare = QUOTED.sub('""', "".join(lines).removeprefix("\ufeff"))
    lines = [line for line in re.split("[\r\n]", bare) if line.strip()] or [""]
    if not is_one_column(lines):
        scores = {mark: agreement([line.count(mark) for line in lines]) for mark in SEPARATORS}
        best = max(scores, key=scores.__getitem__)
        if has_spaced_cells(lines, scores[best], spaces_likely):
            return " "
        if scores[best] or (best := next((mark for mark in SEPARATORS if mark in lines[0]), "")):
            return best
    return next((mark for mark in ",\t;|" if mark not in bare), ",")


def usual(counts: list[int]) -> int:
    """The count that the later lines have, since the earlier ones may be titles."""
    return statistics.median_high(counts[len(counts) // 2 :])


def agreement(counts: list[int]) -> int:
    return counts.count(usual(counts)) if usual(counts) else 0


def is_one_column(lines: list[str]) -> bool:
    """Whether a header with no separator stands over numbers such as 1,5 or over phrases."""
    header, rest = lines[0], [line.strip(" ") for line in lines[1:]]
    if any(mark in header for mark in SEPARATORS):
        return False
    marked = [line for line in rest if any(mark in line for mark in SEPARATORS)]
    with_digits = [line for line in rest if re.search(r"\d", line)]
    amounts = with_digits and all(map(AMOUNT.fullmatch, [*marked, *with_digits]))
    if amounts and (marked or not re.search('[ "]', header.strip())):
        return True
    # In a phrase a space follows each mark, and no part is a number or has quotes.
    parts = [part for line in marked for part in re.split("[,;] +", line)]
    return bool(parts) and not any(
        NUMBER.fullmatch(part) or re.search(f'[{SEPARATORS}"]', part) for part in parts
    )


def has_spaced_cells(lines: list[str], rival: int, likely: bool) -> bool:
    """Whether spaces separate cells and not words. `rival` lines agree on another mark."""
    rows = [re.findall("[^ ]+", line) for line in lines]
    counts = [len(row) - 1 for row in rows]
    if not (gaps := usual(counts)):
        return False
    cells = [cell for row in rows[len(rows) // 2 :] if len(row) == gaps + 1 for cell in row]
    values = sum(cell in ('""', "NA") or bool(NUMBER.fullmatch(cell)) for cell in cells)
    mostly_values = 2 * values > len(cells)
    # R writes no name in the header for the column that names the rows.
    lacks_one = counts[0] == gaps - 1 and (gaps > 1 or mostly_values)
    even = set(counts[1:]) <= {gaps} and (counts[0] == gaps or lacks_one)
    if rival:
        # Spaces beside another mark are padding, as in "1, 2".
        padded = any(cell[0] in SEPARATORS or cell[-1] in SEPARATORS for cell in cells)
        in_header = any(mark in lines[0] for mark in SEPARATORS)
        return even and values > 0 and not padded and not in_header
    if mostly_values or (even and values > 0):
        return True
    # With few numbers, a header must agree with all rows below it, and not be over dates and times.
    table = counts[counts.index(gaps) :]
    timed = gaps <= 2 and any(re.match(r"\d\d?:\d\d", cell) for cell in cells)
    return likely and len(set(table)) == 1 and (values > 0 or not timed) and (even or gaps > 2)
