"""Named columns of a CSV file, as spreadsheets save it and as people type it."""

import csv
import difflib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surehand.errors import InputError
from surehand.files import decode, read_bytes

SEPARATORS = ",;\t| "
HEADER_WITHIN = 200  # lines; a title or a block of settings above the header is shorter
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods, and .xls, begin
# Spreadsheets write TRUE and FALSE in the language of their menus.
_YES = "true t yes y pass passed success ok wahr vrai verdadero vero verdadeiro waar ja oui"
_NO = "false f no n fail failed failure falsch faux falso onwaar nein nee non"
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_UNIT = re.compile(r"[-%]?|\[.*\]|\(.*\)|m|mm|s|deg|rad")
# Files joined end to end keep their byte-order marks. Pasted text brings special spaces and minus signs, and East
# Asian keyboards type the full-width forms of ASCII.
_PLAIN = str.maketrans("\u00a0\u2009\u202f\u2212", "   -", "\ufeff\u200b\x1a") | {
    code + 0xFEE0: code for code in range(0x21, 0x7F) if chr(code) not in SEPARATORS + '"'
}
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+|(?=[{mark}]\d)))"
        rf"(?:[{mark}](\d*))?(?:[eE]([+-]?\d{{1,4}}))? ?(%?)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
"""For each decimal mark: the whole part, perhaps in groups of three; the fraction; the exponent; a percent sign."""


@dataclass(frozen=True)
class Columns:
    path: Path
    separator: str
    lines: list[int]
    """The line of the file on which each row starts, from 1."""
    cells: dict[str, list[str]]
    notes: list[str]
    """For the user: lines below the header that are not rows, and how cells were understood."""

    def numbers(self, name: str) -> list[float]:
        """Finite numbers, with either decimal mark. 85% is 0.85."""
        cells = self.cells[name]
        readings = [_readings(cell) for cell in cells]
        if {} in readings:
            raise self.error(readings.index({}), name, "is not a finite number", "Write a number such as 0.85")
        # 1,234 has two readings. The column's other cells decide, or else the convention that goes with the separator.
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        usual = "," if self.separator == ";" else "."
        values = []
        for row, reading in enumerate(readings):
            if len(set(reading.values())) == 1:
                values.append(next(iter(reading.values())))
            elif len(marks) == 1 or (not marks and usual in cells[row]):
                values.append(reading[next(iter(marks), usual)])
            else:
                either = " or ".join(f"{value:g}" for value in sorted(reading.values()))
                fix = "Save the column with one kind of decimal mark, four decimals and no thousands separator"
                raise self.error(row, name, f"could be {either}", fix)
        self._check_percentages(name, values)
        return values

    def flags(self, name: str) -> list[bool]:
        """1 or 0, TRUE or FALSE, yes or no, and the like."""
        meanings = {cell: _flag(cell) for cell in set(self.cells[name])}
        values = [meanings[cell] for cell in self.cells[name]]
        if None in values:
            raise self.error(values.index(None), name, "is neither yes nor no", "Write 1 or 0, or TRUE or FALSE")
        return [bool(value) for value in values]

    def error(self, row: int, name: str, problem: str, fix: str) -> InputError:
        cell = self.cells[name][row]
        cause = f"{name} {cell[:40]!r} {problem}" if cell else f"{name} is empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}. {fix}, or delete the row.")

    def _check_percentages(self, name: str, values: list[float]) -> None:
        signed = [cell.endswith("%") for cell in self.cells[name]]
        if not any(signed):
            return
        for row, value in enumerate(values):
            if not signed[row] and abs(value) > 1:
                raise self.error(row, name, "has no % sign, and other rows have one", "Add the sign")
        self.notes.append(f"Percentages in {name} are read as fractions: 85% is 0.85.")


def read_columns(path: Path, names: Sequence[str]) -> Columns:
    """The columns with these lower-case names. Other columns and empty rows are ignored."""
    lines = _lines(path)
    top, separator = _find_header(path, lines, names)
    (_, _, header), *records = _records(path, lines, top, separator)
    titles = [_title(cell) for cell in header]
    for name in names:
        if titles.count(name) > 1:
            raise InputError(f"{path}, line {top + 1}: more than one column is named {name}. Rename all but one.")
    places = {name: titles.index(name) for name in names}
    width = max(place for place, cell in enumerate(header) if cell) + 1
    found = Columns(path, separator, [], {name: [] for name in names}, [])
    odd: dict[str, list[int]] = {}
    for line, span, row in records:
        row += [""] * (len(header) - len(row))
        wanted = {name: row[place] for name, place in places.items()}
        if not any(row):
            continue
        if all(_title(cell) == name for name, cell in wanted.items()):
            odd.setdefault("Skipped as a repeat of the header", []).append(line)
        elif line == records[0][0] and any(wanted.values()) and all(map(_UNIT.fullmatch, wanted.values())):
            odd.setdefault("Skipped as a row of units", []).append(line)
        elif _is_comment(row[0]) and not all(_readings(cell) or _flag(cell) is not None for cell in wanted.values()):
            odd.setdefault("Skipped as a comment", []).append(line)
        elif any(row[len(header) :]) or (separator == "," and any(cell.isdigit() for cell in row[width:])):
            raise InputError(
                f"{path}, line {line}: the row has more cells than the header has names. Name every column, and put "
                f'quotes around a cell that holds {separator!r}, such as "0{separator}85".'
            )
        else:
            if span > 1:  # a pair of stray quotes looks the same, and swallows the rows between them
                odd.setdefault("Read as one row, since a quoted cell runs over several lines", []).append(line)
            found.lines.append(line)
            for name, cell in wanted.items():
                found.cells[name].append(cell)
    if not found.lines:
        raise InputError(f"{path} has no rows below its header on line {top + 1}. Add rows, or give another file.")
    above = [number for number, line in enumerate(lines[:top], 1) if re.search(r"\w", line) and line[:4] != "sep="]
    for what, numbers in ({"Skipped above the header": above} | odd).items():
        if numbers:
            found.notes.append(f"{what}: line{'s' * (len(numbers) > 1)} {some(numbers)}.")
    return found


def some(items: Sequence[object], most: int = 3) -> str:
    """The first few of a list that may be long."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")


def _lines(path: Path) -> list[str]:
    raw = read_bytes(path)
    if raw.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or an archive, not text. Save the sheet as CSV.")
    text = decode(raw)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: this is not text in a known encoding. Save it as CSV in UTF-8.")
    return re.sub(r"(?m)^```\w* *$", "", text.translate(_PLAIN)).split("\n")


def _find_header(path: Path, lines: list[str], names: Sequence[str]) -> tuple[int, str]:
    """The index of the first line that holds every name, and the separator under which it does."""
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    separators = (declared[1] if declared else "") + SEPARATORS
    nearest: tuple[tuple[int, int], int, list[str]] | None = None
    spaced = None
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        if not line.strip() or (declared and index == 0):
            continue
        for separator in separators:
            try:
                cells = next(_reader(lines[index : index + HEADER_WITHIN], separator, strict=False))
            except csv.Error:
                continue
            held = len(set(names) & {_title(cell) for cell in cells})
            if held == len(names) and separator != " ":
                return index, separator
            if held == len(names):  # perhaps only a title such as "score and success by pick"
                spaced = index, separator
            rank = (held, len(cells) > 1)
            if separator != " " and (nearest is None or rank > nearest[0]):
                nearest = rank, index, [cell.strip() for cell in cells]
    if spaced:
        return spaced
    needed = f"a header with the columns {', '.join(names)}"
    if nearest is None:
        raise InputError(f"{path} holds no table. It needs {needed}, and rows below it.")
    _, index, cells = nearest
    titles = [_title(cell) for cell in cells]
    missing = [name for name in names if name not in titles]
    close = difflib.get_close_matches(missing[0], [title for title in titles if title not in names], n=1)
    fix = f"Rename {cells[titles.index(close[0])]!r}" if close else "Rename a column"
    raise InputError(
        f"{path}, line {index + 1}: no column is named {' or '.join(missing)}; the line holds "
        f"{some([repr(cell[:30]) for cell in cells], 12)}. {fix}, or add {needed}."
    )


def _records(path: Path, lines: list[str], top: int, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """From the header on: each record's first line, how many lines it takes, and its cells."""
    reader, done = _reader(lines[top:], separator, strict=True), 0
    try:
        for row in reader:
            yield top + done + 1, reader.line_num - done, [cell.strip() for cell in row]
            done = reader.line_num
    except csv.Error:
        raise InputError(
            f'{path}, line {top + done + 1}: a cell opens with a quote (") and does not end with one. '
            "Close the quote, or remove it."
        ) from None


def _reader(lines: list[str], separator: str, strict: bool) -> Any:
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)})' if separator != " " else "^ +")
    tidy = (padding.sub("", line.rstrip(" ")) + "\n" for line in lines)
    return csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=strict)


def _title(cell: str) -> str:
    """A column's name without its unit, letter case and decoration: `# Score (%)` is `score`."""
    bare = re.sub(r"[(\[][^()\[\]]*[)\]]", "", cell).casefold()
    return re.sub(r"[\W_]+", "_", bare).strip("_")


def _is_comment(cell: str) -> bool:
    """`#N/A`, `#DIV/0!` and their like are a spreadsheet's failed formulas, and `#12` numbers a row."""
    return cell.startswith("#") and not re.fullmatch(r"#(\d+|#+|[A-Z/0\u00a1\u00bf]+[!?]?)", cell)


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that gives it one."""
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(cell.removeprefix("'")):
            whole, fraction, exponent, percent = found.groups("0")
            # Shifting the exponent, unlike dividing by 100, gives the very float that 0.853 gives for 85.3%.
            value = float(f"{re.sub(r'[^0-9+-]', '', whole)}.{fraction}e{int(exponent) - 2 * bool(percent)}")
            if math.isfinite(value):
                readings[mark] = value
    return readings


def _flag(cell: str) -> bool | None:
    values = set(_readings(cell).values())
    return True if 1 in values else False if 0 in values else _FLAGS.get(cell.casefold())
