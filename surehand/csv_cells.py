"""Turns a CSV column's cells into numbers or flags, and refuses a cell that has no meaning or two."""

import math
import re
from array import array
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Spreadsheets write TRUE and FALSE in the language of their menus.
_YES = "true t yes y pass passed success ok wahr vrai verdadero vero verdadeiro waar ja oui"
_NO = "false f no n fail failed failure falsch faux falso onwaar nein nee non"
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+|(?=[{mark}]\d)))"
        rf"(?:[{mark}](\d*))?(?:[eE]([+-]?\d{{1,4}}))? ?(%?)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
"""A pattern for each decimal mark. Its groups are the whole part, the fraction, the exponent and a percent sign."""
_BELOW_ONE = re.compile(r"0([.,])[0-9]+")  # most scores look like this, and are read faster without `_NUMBERS`


class CellError(Exception):
    def __init__(self, line: int, name: str, cell: str, problem: str, fix: str) -> None:
        cause = f"{name} {cell[:40]!r} {problem}" if cell else f"{name} is empty"
        super().__init__(f"line {line}: {cause}. {fix}, or delete the row.")


class NumberColumn:
    """Collects finite numbers, with either decimal mark. 85% is 0.85.

    A cell such as 1,234 has two readings. The decimal mark of the column's other cells decides between them. If no
    cell shows a decimal mark, such a cell is accepted only if it holds `usual_mark`.
    """

    def __init__(self, name: str, usual_mark: str) -> None:
        self.name, self._usual_mark = name, usual_mark
        self.has_percentages = False
        self._values = array("d")
        self._marks: set[str] = set()
        self._ambiguous_rows, self._comma_readings = array("I"), array("d")
        self._first_ambiguous: dict[bool, tuple[int, str]] = {}  # line and cell, by whether it holds the usual mark
        self._first_above_one: tuple[int, str] | None = None  # among the cells with no percent sign

    def add(self, cell: str, line: int) -> None:
        if simple := _BELOW_ONE.fullmatch(cell):
            self._marks.add(simple[1])
            self._values.append(float(cell.replace(",", ".")))
            return
        if not (found := readings(cell)):
            raise CellError(line, self.name, cell, "is not a finite number", "Write a number such as 0.85")
        value = found["." if "." in found else ","]
        if len(found) == 1:
            self._marks.update(found)
        elif found[","] != value:
            self._ambiguous_rows.append(len(self._values))
            self._comma_readings.append(found[","])
            self._first_ambiguous.setdefault(self._usual_mark in cell, (line, cell))
        if cell.endswith("%"):
            self.has_percentages = True
        elif self._first_above_one is None and abs(value) > 1:
            self._first_above_one = line, cell
        self._values.append(value)

    def finish(self) -> NDArray[np.float64]:
        undecided = [first for is_usual, first in self._first_ambiguous.items() if self._marks or not is_usual]
        if undecided and len(self._marks) != 1:
            line, cell = min(undecided)
            either = " or ".join(f"{value:g}" for value in sorted(readings(cell).values()))
            fix = "Save the column with one kind of decimal mark, four decimals and no thousands separator"
            raise CellError(line, self.name, cell, f"could be {either}", fix)
        if self.has_percentages and self._first_above_one:
            line, cell = self._first_above_one
            raise CellError(line, self.name, cell, "has no % sign, and other rows have one", "Add the sign")
        values = np.asarray(self._values)
        if next(iter(self._marks), self._usual_mark) == ",":
            values[np.asarray(self._ambiguous_rows)] = self._comma_readings
        return values


class FlagColumn:
    """Collects 1 or 0, TRUE or FALSE, yes or no, and the like."""

    def __init__(self, name: str) -> None:
        self.name, self._values = name, bytearray()

    def add(self, cell: str, line: int) -> None:
        if (value := flag(cell)) is None:
            raise CellError(line, self.name, cell, "is neither yes nor no", "Write 1 or 0, or TRUE or FALSE")
        self._values.append(value)

    def finish(self) -> NDArray[np.bool_]:
        return np.frombuffer(self._values, bool)


@lru_cache(maxsize=1024)
def readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that makes it a finite number."""
    values = {}
    for mark, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(cell.removeprefix("'")):
            whole, fraction, exponent, percent = found.groups("0")
            # Shifting the exponent makes 85.3% exactly the same float as 0.853. Dividing by 100 would not.
            value = float(f"{re.sub(r'[^0-9+-]', '', whole)}.{fraction}e{int(exponent) - 2 * bool(percent)}")
            if math.isfinite(value):
                values[mark] = value
    return values


@lru_cache(maxsize=64)
def flag(cell: str) -> bool | None:
    """Return whether the cell means yes, or None if it means neither yes nor no."""
    values = set(readings(cell).values())
    return True if 1 in values else False if 0 in values else _FLAGS.get(cell.casefold())
