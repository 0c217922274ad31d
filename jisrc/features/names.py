"""What a column's name suggests. The values must bear it out."""

import re


def _words(name: str | None) -> str:
    """The name in lower case, with single spaces between its words, also in camelCase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or "")
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def names_an_identifier(name: str | None) -> bool:
    """Whether the name marks an identifier, even if its values repeat."""
    pattern = (
        r"(.* )?(id|uuid|guid|mrn|ssn|identifier)|id .*"
        r"|(sub|subj|subject|patient|pat|person|case|sample|record|user|u|p)id"
    )
    return bool(re.fullmatch(pattern, _words(name)))


def names_the_index(name: str | None) -> bool:
    """Whether pandas or R gives the name to a table's row names, whatever those are."""
    return bool(re.fullmatch(r"unnamed 0( \d+)?|row ?names?( \d+)?|index level \d", _words(name)))


def names_a_person(name: str | None) -> bool:
    """Whether the column says whom a row is about, so that its numbers or texts name someone."""
    nouns = "subject|patient|person|participant|respondent|customer|client|member|kunden?|user"
    return bool(re.fullmatch(rf"({nouns}) ?(no|nr|num|number|nummer|code|name)?", _words(name)))


def names_free_text(name: str | None) -> bool:
    """Whether the column is for whatever someone wished to say."""
    return bool(
        re.fullmatch(r"(.* )?(comments?|notes?|remarks?|feedback|bemerkung(en)?)", _words(name))
    )


def may_name_an_identifier(name: str | None) -> bool:
    """Whether the name marks an identifier if its values are whole and look like one."""
    nouns = "index|row|obs|case|record|sample|subject|subj|patient|person|participant|respondent"
    pattern = rf"(({nouns}|serial|account|order|invoice) ?)?(no|nr|num|number|#)?"
    return name is not None and bool(re.fullmatch(pattern, _words(name)))


def ends_in_number(name: str | None) -> bool:
    """Whether the name, such as bib_no, marks an identifier if hardly any of many values repeat."""
    return bool(re.fullmatch(r".+ (no|nr|num|number|#|key)", _words(name)))


def names_a_postcode(name: str | None) -> bool:
    """Whether the numbers in such a column stand for places, and have no size."""
    return bool(re.fullmatch(r"(.* )?(zip|fips|plz|(zip|post|postal|area) ?code)", _words(name)))


def names_a_date(name: str | None) -> bool:
    """Whether the column's numbers are dates, if they could be."""
    return bool(re.search(r"\b(date|datum|dob)\b", _words(name)))


def names_a_time(name: str | None) -> bool:
    """Whether the column says when something happened."""
    pattern = r"\b(year|yr|date|datetime|time|timestamp|epoch|day|week|month|quarter|period)\b"
    return bool(re.search(pattern, _words(name)))


def names_a_rank(name: str | None) -> bool:
    """Whether the column's distinct whole numbers order the rows by some merit."""
    return bool(re.search(r"\b(rank|ranking|place|position)\b", _words(name)))


def is_placeholder(name: str | None) -> bool:
    """Whether R or a spreadsheet has made up the name for a column that had none."""
    return bool(re.fullmatch(r"X(\.\d)?|V1|\.\.\.1|Column ?1", name or ""))
