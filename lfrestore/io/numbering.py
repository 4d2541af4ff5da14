"""Reading each view's row and column, or its running index, from the numbers in a set of file names."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal

# "1.5" is one number, and "1.2.3" three. Dashes go with the number: only the other names show whether they are signs.
NUMBER = re.compile(r"([-+]*)((?<!\d\.)\d+\.\d+(?:e[-+]?\d{1,2})?(?!\.?\d)|\d+(?:e[-+]\d{1,2}(?!\d))?)", re.IGNORECASE)

# What people call a view's row, and its column. Of several pairs in one name, the first here counts.
_LABELS = [
    ("rows?|r|line", "cols?|columns?|c"),
    ("u", "v"),
    ("i", "j"),
    ("v|ver|vert|vertical", "h|hor|horiz|horizontal"),
    ("y", "x"),
    ("t", "s"),
    ("el|elev|elevation", "az|azim|azimuth"),
]
_FILLER = "cam|camera|view|img|image|pos|position|idx|index|no|num|off|offset|shift"
_LABEL_START = rf"(?<![a-z])(?:d|t|mm|deg)?|{_FILLER}"  # As in "dx3", "x3mmy1" and "camx3".

Place = tuple[Decimal, ...]


@dataclass(frozen=True)
class _Field:
    """One of the numbers, in every name, with the text on either side of it in the first."""

    values: list[Decimal]
    digits: list[str]
    before: str = ""
    after: str = ""

    @property
    def count(self) -> int:
        return len(set(self.values))

    @property
    def has_fractions(self) -> bool:
        return not all(map(str.isdecimal, self.digits))


def read_places(stems: list[str], use_labels: bool = True) -> list[Place]:
    """Return (row, column), or else (running index,), for each of some names that differ only in their numbers."""
    fields = _fields(stems)
    chosen = _labelled(fields) or _unlabelled(fields, stems[0])
    if not use_labels:
        chosen.sort(key=lambda field: next((at for at, other in enumerate(fields) if other is field), 0))
    return list(zip(*(field.values for field in chosen), strict=True))


def names_both_axes(stems: list[str]) -> bool:
    """Say whether the names label their row and their column, as `u1_v2` does."""
    return bool(_labelled(_fields(stems)))


def could_be_one_line(stems: list[str]) -> bool:
    """Say whether a running index stands right beside another number of its width, as a column would by its row."""
    return any(
        len(a.after) <= 1 and len(a.digits[0]) == len(b.digits[0]) and len(stems) in (a.count, b.count)
        for a, b in itertools.pairwise(field for field in _fields(stems) if not field.has_fractions)
    )


def first_gap(values: set[Decimal]) -> Decimal | None:
    """Return the first number that is missing from an even spacing, but for rounding."""
    ordered = sorted(values)
    step = min((b - a for a, b in itertools.pairwise(ordered)), default=0)
    return next((a + step for a, b in itertools.pairwise(ordered) if b - a > step * Decimal("1.1")), None)


def spaced_words(text: str) -> str:
    """Lower the case, parting words as in "camRow"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower()


def _fields(stems: list[str]) -> list[_Field]:
    parts = [NUMBER.split(stem) for stem in stems]  # Text, signs, digits, text, signs, digits, ..., text.
    fields = []
    for at in range(1, len(parts[0]), 3):
        before, after = parts[0][at - 1], parts[0][at + 2]
        dashes, digits = [part[at].count("-") for part in parts], [part[at + 1] for part in parts]
        # A dash that every name has is a separator, unless another comes before it or it opens a pair of numbers.
        needless = before.endswith(("_", "=", ",", "(")) or (at == 1 and not before and len(parts[0]) > 4)
        separators = 0 if needless and max(dashes) == 1 else min(dashes)
        values = [Decimal(text) * (-1 if count > separators else 1) for text, count in zip(digits, dashes, strict=True)]
        fields.append(_Field(values, digits, spaced_words(before), spaced_words(after)))
    return fields


def _labelled(fields: list[_Field]) -> list[_Field]:
    """Find the row and the column by the labels before them, as in `x=3_y=1`, or else after them, as in `3x_1y`."""
    for trailing, (rows, columns) in itertools.product((False, True), _LABELS):
        for row, column in itertools.permutations(fields, 2):
            if _has_label(row, rows, trailing) and _has_label(column, columns, trailing) and _is_grid(row, column):
                return [row, column]
    return []


def _has_label(field: _Field, label: str, trailing: bool = False) -> bool:
    if trailing:
        return bool(re.match(rf"(?:{label})(?![a-z])", field.after))
    return bool(re.search(rf"(?:{_LABEL_START})(?:{label})(?:[\W_]*(?:{_FILLER}))?[\W_]*$", field.before))


def _unlabelled(fields: list[_Field], example: str) -> list[_Field]:
    count = len(fields[0].values)
    varying = [field for field in fields if field.count > 1] or fields[-1:]
    if len(varying) == 1:
        return _split(varying[0]) or varying
    pairs = [pair for pair in itertools.combinations(varying, 2) if _is_grid(*pair)]
    counters = [field for field in varying if field.count == count and not field.has_fractions]
    if pairs:
        first, second = min(pairs, key=lambda pair: pair[0].count * pair[1].count)
        if counters and not (_counts_views(first) and _counts_views(second)):
            return _as_counted(first, second, counters[0])
        swapped = _has_label(first, "col|column") or _has_label(second, "row")
        return [second, first] if swapped else [first, second]
    if counters:
        return [min(counters, key=lambda field: first_gap(set(field.values)) is not None)]
    if len(varying) == 2:
        return varying
    raise ValueError(
        f"{len(varying)} numbers vary in names like {example}, and no two of them are a row and a column; "
        "give each light field a folder of its own"
    )


def _is_grid(rows: _Field, columns: _Field) -> bool:
    """Say whether two numbers tell all the names apart, and fill a grid but for a few missing views."""
    places = set(zip(rows.values, columns.values, strict=True))
    return len(places) == len(rows.values) and 3 * rows.count * columns.count <= 4 * len(places)


def _counts_views(field: _Field) -> bool:
    """Tell a row or column number from a camera's coordinate."""
    return not field.has_fractions and (min(field.values) >= 0 or max(field.values) - min(field.values) < field.count)


def _as_counted(first: _Field, second: _Field, counter: _Field) -> list[_Field]:
    """Take coordinates for rows and columns so that the running index starts at the top left, and along a row."""
    start, following = sorted(range(len(counter.values)), key=counter.values.__getitem__)[:2]
    pair = [first, second] if first.values[start] == first.values[following] else [second, first]
    return [
        replace(field, values=[-value for value in field.values]) if field.values[start] == max(field.values) else field
        for field in pair
    ]


def _split(field: _Field) -> list[_Field]:
    """Find a row and a column in one number, as in "3.1" or "0301"."""
    if first_gap(set(field.values)) is None or min(field.values) < 0:
        return []
    if field.has_fractions:
        halves = [text.split(".") for text in field.digits]
    else:
        halves = [[text[: len(text) // 2], text[len(text) // 2 :]] for text in field.digits]
    if not all(len(half) == 2 and all(map(str.isdecimal, half)) for half in halves):
        return []
    pair = [_Field(list(map(Decimal, texts)), list(texts)) for texts in zip(*halves, strict=True)]
    whole = math.prod(half.count for half in pair) == len(halves)
    consecutive = all(1 < half.count == max(half.values) - min(half.values) + 1 for half in pair)
    return pair if whole and consecutive else []
