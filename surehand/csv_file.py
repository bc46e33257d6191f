"""Reads named columns from a CSV file, as spreadsheets save it and as people type it.

Rows are parsed one at a time into typed arrays, so a row costs about 13 bytes of memory beyond the file's text.
"""

import csv
import difflib
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from surehand.csv_cells import CellError, FlagColumn, NumberColumn, flag, readings
from surehand.errors import InputError
from surehand.files import decode, read_bytes

SEPARATORS = "\t;|, "  # in order of preference: commas and spaces also occur inside column names
MAX_HEADER_LINE = 200  # a title or a block of settings above the header is shorter than this
MAX_NAME_LINES = 10  # lines that the header itself may take
MAX_LINE_LENGTH = 2_000_000  # characters
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_UNIT = re.compile(r"[-%]?|\[.*\]|\(.*\)|m|mm|s|deg|rad")
# Concatenated files keep their byte-order marks, pasted text has special spaces and minus signs, and East Asian
# keyboards type the full-width forms of ASCII.
_TO_ASCII = str.maketrans("\u00a0\u2009\u202f\u2212", "   -", "\ufeff\u200b\x1a") | {
    code + 0xFEE0: code for code in range(0x21, 0x7F) if chr(code) not in SEPARATORS + '"'
}


@dataclass(frozen=True)
class Columns:
    values: dict[str, NDArray[Any]]
    """Each column's values: float64 for numbers, bool for flags."""
    lines: Sequence[int]
    """The line on which each row starts, counted from 1."""
    notes: list[str]
    """Remarks for the user: which lines were skipped, and how cells were interpreted."""


class Table:
    """A CSV file whose header holds all of `names`, which are in lower case."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, raw = path, read_bytes(path)
        if raw.startswith(_WORKBOOK_SIGNATURES):
            raise InputError(f"{path} is a workbook or an archive, not text. Save the sheet as CSV.")
        self._text = decode(raw)
        if (null := self._text.find("\0")) >= 0:
            raise self._error_at(null, "this is not text in a known encoding. Save it as CSV in UTF-8.")
        self._head = list(islice(self._lines(), MAX_HEADER_LINE + MAX_NAME_LINES))
        self._top, self._separator, self.header = _find_header(path, self._head, names)
        self.titles = [_title(cell) for cell in self.header]

    def read(self, numbers: Sequence[str], flags: Sequence[str] = ()) -> Columns:
        """Read columns of numbers, and columns of yes or no. Other columns and empty rows are ignored."""
        for name in (*numbers, *flags):
            if self.titles.count(name) > 1:
                raise self._error(self._top + 1, f"more than one column is named {name}. Rename all but one.")
        columns = [NumberColumn(name, "," if self._separator == ";" else ".") for name in numbers]
        every: list[NumberColumn | FlagColumn] = [*columns, *map(FlagColumn, flags)]
        places = {self.titles.index(column.name): column for column in every}
        noted: dict[str, array[int]] = defaultdict(lambda: array("I"))
        for line, text in enumerate(self._head[: self._top], 1):
            if re.search(r"\w", text) and not text.startswith("sep="):
                noted["Skipped above the header"].append(line)
        lines = array("I")
        try:
            for line, row in self._data_rows(list(places), noted):
                lines.append(line)
                for place, column in places.items():
                    column.add(row[place].strip(), line)
            values = {column.name: column.finish() for column in every}
        except CellError as error:
            raise InputError(f"{self.path}, {error}") from None
        if not lines:
            raise InputError(
                f"{self.path} has no rows below its header on line {self._top + 1}. Add rows, or give another file."
            )
        notes = [f"{what}: line{'s' * (len(found) > 1)} {some(found)}." for what, found in noted.items()]
        percentages = [column.name for column in columns if column.has_percentages]
        notes += [f"Percentages in {name} are read as fractions: 85% is 0.85." for name in percentages]
        return Columns(values, lines, notes)

    def _data_rows(self, places: list[int], noted: dict[str, "array[int]"]) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line and the cells of each row of data. Add the lines that deserve a remark to `noted`."""
        reader = _reader(islice(self._lines(), self._top, None), self._separator, strict=True)
        size, end = len(self.header), self._top
        # In a comma-separated file, digits under a trailing unnamed column are the rest of a number such as 0,85.
        named = max(place for place, cell in enumerate(self.header) if cell) + 1 if self._separator == "," else size
        try:
            next(reader)
            end = header_end = self._top + reader.line_num
            for row in reader:
                line, end = end + 1, self._top + reader.line_num
                row += [""] * (size - len(row))
                if "#" in row[0] or not row[places[0]][:1].isdigit():  # most rows start with a number, and pass
                    if not any(map(str.strip, row)):
                        continue
                    if reason := self._reason_to_skip(row, places, is_first=line == header_end + 1):
                        noted[reason].append(line)
                        continue
                if len(row) > named and (
                    any(map(str.strip, row[size:])) or any(cell.strip().isdigit() for cell in row[named:])
                ):
                    raise self._error(
                        line,
                        "the row has more cells than the header has names. Name every column, and put quotes around "
                        f'a cell that holds {self._separator!r}, such as "0{self._separator}85".',
                    )
                if end > line:  # a pair of stray quotes looks the same, and swallows the rows between them
                    noted["Read as one row, since a quoted cell runs over several lines"].append(line)
                yield line, row
        except csv.Error as error:
            if "field limit" in str(error):
                fix = f"a cell is over {csv.field_size_limit()} characters long. Shorten it, or close its quote."
            else:
                fix = 'a cell opens with a quote (") and does not end with one. Close the quote, or remove it.'
            raise self._error(end + 1, fix) from None

    def _reason_to_skip(self, row: list[str], places: list[int], is_first: bool) -> str | None:
        cells = [row[place].strip() for place in places]
        if all(_title(cell) == self.titles[place] for cell, place in zip(cells, places, strict=True)):
            return "Skipped as a repeat of the header"
        if is_first and any(cells) and all(map(_UNIT.fullmatch, cells)):
            return "Skipped as a row of units"
        if _is_comment(row[0].strip()) and not all(readings(cell) or flag(cell) is not None for cell in cells):
            return "Skipped as a comment"
        return None

    def _lines(self) -> Iterator[str]:
        """Yield the lines, with special characters replaced and code fences blanked, splitting a block at a time."""
        text, start = self._text, 0
        while start < len(text):
            end = len(text)
            if end - start > MAX_LINE_LENGTH and (end := text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)) < 0:
                raise self._error_at(start, f"a line may hold {MAX_LINE_LENGTH:,} characters. Remove unused columns.")
            yield from re.sub(r"(?m)^```\w* *$", "", text[start:end].translate(_TO_ASCII)).split("\n")
            start = end + 1

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def _error_at(self, offset: int, message: str) -> InputError:
        return self._error(self._text.count("\n", 0, offset) + 1, message)


def some(items: Sequence[object], most: int = 3) -> str:
    """List the first few items, and count the rest."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")


def _find_header(path: Path, lines: list[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the index, the separator and the cells of the line that holds every name."""
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE) if lines else None
    candidates = []
    for index, line in enumerate(lines[:MAX_HEADER_LINE]):
        if line.strip() and not (declared and index == 0):
            record = lines[index : index + MAX_NAME_LINES] if line.count('"') % 2 else [line]  # a name may wrap
            with suppress(csv.Error):  # the line has no separator
                separator = declared[1] if declared else _separator("\n".join(record), names)
                cells = [cell.strip() for cell in next(_reader(record, separator, strict=False))]
                candidates.append((len(set(names) & set(map(_title, cells))), index, separator, cells))
                if candidates[-1][0] == len(names) and separator != " ":
                    break
    needed = f"a header with the columns {', '.join(names)}"
    if not candidates:
        raise InputError(f"{path} holds no table. It needs {needed}, and rows below it.")
    # A match with spaces may be only a title such as "score and success by pick", so any later match is better.
    if complete := [candidate for candidate in candidates if candidate[0] == len(names)]:
        return complete[-1][1:]
    _, index, _, cells = max(candidates, key=lambda each: (each[2] != " ", each[0], len(each[3]) > 1))
    titles = [_title(cell) for cell in cells]
    missing = [name for name in names if name not in titles]
    close = difflib.get_close_matches(missing[0], [title for title in titles if title not in names], n=1)
    fix = f"Rename {cells[titles.index(close[0])]!r}" if close else "Rename a column"
    raise InputError(
        f"{path}, line {index + 1}: no column is named {' or '.join(missing)}; the line holds "
        f"{some([repr(cell[:30]) for cell in cells], 12)}. {fix}, or add {needed}."
    )


def _separator(line: str, names: Sequence[str]) -> str:
    """Sniff the separator from the punctuation beside the wanted names, since other names may hold any character."""
    words = "|".join({name.partition("_")[0] for name in names})
    beside = re.findall(rf"\W{{0,9}}(?:{words})\W{{0,9}}", line.casefold())
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    return sniffer.sniff(re.sub("[\"'\n]", "", "".join(beside) or line[:1000]), SEPARATORS).delimiter


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    """Return a `csv.reader` that tolerates spaces around quoted cells."""
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)' if separator != " " else "^ +")
    tidy = ((padding.sub("", line) if " " in line else line) + "\n" for line in lines)
    return csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=strict)


def _title(cell: str) -> str:
    """Return a column's name without its unit, letter case and decoration: `# Score (%)` becomes `score`."""
    bare = re.sub(r"[(\[][^()\[\]]*[)\]]", "", cell).casefold()
    return re.sub(r"[\W_]+", "_", bare).strip("_")


def _is_comment(cell: str) -> bool:
    """Tell a `#` comment from a spreadsheet's failed formula (`#N/A`, `#DIV/0!`) and from a row number (`#12`)."""
    return cell.startswith("#") and not re.fullmatch(r"#(\d+|#+|[A-Z/0\u00a1\u00bf]+[!?]?)", cell)
