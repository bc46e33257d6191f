"""A table of results, written as HTML, terminal text, Markdown, CSV or LaTeX. Every form escapes users' text."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from pathlib import Path

from rich.table import Table as RichTable
from rich.text import Text

from surehand.errors import one_line
from surehand.files import write_atomically

MISSING = "\u2013"
MAX_ROWS_PER_PAGE = 36  # more rows would not fit in a LaTeX float
WRAP_LENGTH = 45  # characters; LaTeX wraps a column with longer cells, if the page has room
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # a spreadsheet takes text that starts like this for a formula
_NUMBER, _SPANNING = ' class="number"', ' class="spanning" colspan="2"'
_SHRUNK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_CONTINUED = r"\tablename~\thetable, continued\par"
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*-`"}  # unbraced, these would attach to a preceding `\\` or form ligatures
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", MISSING: "--", "±": r"$\pm$", "→": r"$\to$"}
    | {"≥": r"$\geq$", "≤": r"$\leq$", "Δ": r"$\Delta$", "\u03b1": r"$\alpha$"}
)


@dataclass(frozen=True)
class Estimate:
    """A number with its interval. It shows as `0.95 [0.93, 0.96]`, and takes three columns in CSV."""

    value: float
    low: float
    high: float


Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Column:
    title: str
    format: str = ""
    """A format spec for the column's numbers, such as `.1%` or `+.2f`. Without one, a float shows three decimals."""

    def show(self, cell: Cell) -> tuple[str, str]:
        """Return the cell's text and its interval's text, which is empty if there is no interval."""
        if isinstance(cell, Estimate):
            low, high = (self._plain(end).removesuffix("%") for end in (cell.low, cell.high))
            return self._plain(cell.value), "" if low == high == MISSING else f"[{low}, {high}]"
        return self._plain(cell), ""

    def _plain(self, cell: str | float | None) -> str:
        if isinstance(cell, str):
            return one_line(cell)
        if cell is None or math.isnan(cell):
            return MISSING
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        text = format(cell, self.format or ("d" if isinstance(cell, Integral) else ".3f"))
        return text if re.search("[1-9a-z]", text) else text.lstrip("+-")  # zero has no sign


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of the table's file names. It may hold letters, digits, `_` and `-`."""
    title: str
    columns: Sequence[Column | str]
    """A string is the title of a column with the default format."""
    rows: Sequence[Sequence[Cell]]
    """None and NaN mean that there is no value."""
    note: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.name):
            raise ValueError(f"A table's name may hold only letters, digits, _ and -; got {self.name!r}.")
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Every row of the table {self.name!r} must have {len(self.columns)} cells.")

    def write(self, folder: Path) -> None:
        """Write NAME.csv and NAME.tex."""
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"{self.name}.csv", self.csv())
        write_atomically(folder / f"{self.name}.tex", self.latex())

    def html(self) -> str:
        """Return only the `<table>` element. The page places the title and the note."""
        numeric, wide = self._numeric(), self._has_intervals()
        head = "".join(
            f"<th{_SPANNING if spans else _NUMBER * number}>{escape(title)}</th>"
            for title, number, spans in zip(self._titles(), numeric, wide, strict=True)
        )
        lines = ['<table class="ruled">', f"<tr>{head}</tr>"]
        for row in self._formatted_rows():
            cells = "".join(
                f"<td{_NUMBER * number}>{escape(text)}</td>" + f'<td class="interval">{interval}</td>' * spans
                for (text, interval), number, spans in zip(row, numeric, wide, strict=True)
            )
            lines.append(f"<tr>{cells}</tr>")
        return "\n".join([*lines, "</table>"])

    def rich(self) -> RichTable:
        """Return a table for `rich.console.Console.print`. A narrow terminal wraps cells and never truncates them."""
        table = RichTable(
            title=Text(self.title, "bold"),
            caption=Text(self.note, "dim") if self.note else None,
            title_justify="left",
            caption_justify="left",
            box=None,
            pad_edge=False,
            min_width=len(self.title),
        )
        rows = [
            [Text.assemble(text, (span and f" {span.replace(' ', '')}", "dim")) for text, span in row]
            for row in self._formatted_rows()
        ]
        for index, (title, numeric) in enumerate(zip(self._titles(), self._numeric(), strict=True)):
            width = max([1, *(len(row[index]) for row in rows), *map(len, title.split())])
            header = Text(textwrap.fill(title, width))
            table.add_column(header, justify="right" if numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        return table

    def markdown(self) -> str:
        """Return the table in Markdown, without its title or note."""
        lines = [
            [_markdown(title) for title in self._titles()],
            ["---:" if numeric else "---" for numeric in self._numeric()],
            *([f"{_markdown(text)} {span}".strip() for text, span in row] for row in self._formatted_rows()),
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def csv(self) -> str:
        """Return the table as CSV. Numbers are unformatted, so a rate that is shown as 95.0% is written as 0.95."""
        wide = self._has_intervals()
        lines: list[list[str | float | None]] = [[]]
        for title, has_interval in zip(self._titles(), wide, strict=True):
            lines[0] += [title, f"{title} low", f"{title} high"] if has_interval else [title]
        for row in self.rows:
            lines.append([])
            for cell, has_interval in zip(row, wide, strict=True):
                parts = [cell.value, cell.low, cell.high] if isinstance(cell, Estimate) else [cell, None, None]
                lines[-1] += parts if has_interval else parts[:1]
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows(map(_csv, line) for line in lines)
        return buffer.getvalue()

    def latex(self) -> str:
        """Return a LaTeX float for `\\input`.

        A wide table shrinks to the line, and a long table becomes several floats.
        """
        numeric, wide, shown = self._numeric(), self._has_intervals(), self._formatted_rows()
        room = (
            sum(max(len(textwrap.wrap(text, WRAP_LENGTH // 2)) for text, _ in row) for row in shown)
            <= MAX_ROWS_PER_PAGE
        )
        prose = [room and any(len(row[i][0]) > WRAP_LENGTH for row in shown) for i in range(len(self.columns))]
        kinds = (
            r"r@{\,}l" if spans else "r" if number else rf"p{{{0.5 / sum(prose):.2f}\linewidth}}" if long else "l"
            for number, spans, long in zip(numeric, wide, prose, strict=True)
        )
        align = f"@{{}}{''.join(kinds)}@{{}}"
        caption = rf"\caption{{{_latex(f'{self.title}. {self.note}')}}}\label{{tab:{self.name}}}"
        titles = (
            rf"\multicolumn{{2}}{{c}}{{{_latex(title)}}}" if spans else _latex(title)
            for title, spans in zip(self._titles(), wide, strict=True)
        )
        head = [r"\toprule", " & ".join(titles) + r" \\", r"\midrule"]
        body = [
            " & ".join(
                (_latex_number if number else _latex)(text) + rf" & {{\scriptsize {_latex_number(interval)}}}" * spans
                for (text, interval), number, spans in zip(row, numeric, wide, strict=True)
            )
            + r" \\"
            for row in shown
        ]
        floats = []
        for start in range(0, len(body) or 1, MAX_ROWS_PER_PAGE):
            lines = [r"\begin{table}", r"\centering", _CONTINUED if start else caption, r"\smallskip", _SHRUNK]
            lines += [rf"\begin{{tabular}}{{{align}}}", *head, *body[start : start + MAX_ROWS_PER_PAGE], r"\bottomrule"]
            floats.append("\n".join([*lines, r"\end{tabular}}", r"\end{table}", ""]))
        return "% \\usepackage{booktabs,graphicx}\n" + "\\clearpage\n".join(floats)

    def _columns(self) -> list[Column]:
        return [Column(column) if isinstance(column, str) else column for column in self.columns]

    def _titles(self) -> list[str]:
        return [one_line(column.title) for column in self._columns()]

    def _numeric(self) -> list[bool]:
        return [not any(isinstance(row[i], str | bool) for row in self.rows) for i in range(len(self.columns))]

    def _has_intervals(self) -> list[bool]:
        return [any(isinstance(row[i], Estimate) for row in self.rows) for i in range(len(self.columns))]

    def _formatted_rows(self) -> list[list[tuple[str, str]]]:
        columns = self._columns()
        return [[column.show(cell) for column, cell in zip(columns, row, strict=True)] for row in self.rows]


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)


def _csv(cell: str | float | None) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) else cell
    if isinstance(cell, Integral):
        return str(int(cell))
    return f"{float(cell):.12g}" if isinstance(cell, Real) and math.isfinite(cell) else ""


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def _latex_number(text: str) -> str:
    return text.replace("%", r"\%").replace("-", "$-$").replace(MISSING, "--")
