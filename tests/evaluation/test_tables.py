import csv
import io
import math

import numpy as np
import pytest
from rich.console import Console

from surehand.evaluation.tables import Column, Estimate, Table

TABLE = Table(
    "scores",
    "Scores",
    ["gate", "n", Column("success", ".1%"), Column("change", "+.2f")],
    [["a", 1200, Estimate(0.95, 0.9312, 0.9644), -0.5], ["b", np.int64(3), Estimate(1, math.nan, math.nan), None]],
    "95% intervals.",
)


def printed(table, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(table.rich())
    return console.file.getvalue()


def test_csv_holds_plain_numbers_and_gives_an_interval_its_own_columns():
    assert TABLE.csv().splitlines() == [
        "gate,n,success,success low,success high,change",
        "a,1200,0.95,0.9312,0.9644,-0.5",
        "b,3,1,,,",
    ]


def test_the_forms_for_people_use_each_columns_format():
    assert TABLE.markdown().splitlines() == [
        "| gate | n | success | change |",
        "| --- | ---: | ---: | ---: |",
        "| a | 1200 | 95.0% [93.1, 96.4] | -0.50 |",
        "| b | 3 | 100.0% | \u2013 |",
    ]
    assert r"a & 1200 & 95.0\% & {\scriptsize [93.1, 96.4]} & $-$0.50 \\" in TABLE.latex()
    assert r"\caption{Scores. 95\% intervals.}\label{tab:scores}" in TABLE.latex()
    assert '<td class="number">95.0%</td><td class="interval">[93.1, 96.4]</td>' in TABLE.html()
    assert "95.0% [93.1,96.4]" in printed(TABLE)
    assert Column("x", "+.1f").show(-0.01) == ("0.0", "")


def test_text_stays_text():
    texts = ["=1+1", " @SUM(A1)", "-2", "<b>x</b>", "[red]a|b[/]", "a_b & 5% \\x{}", 'one,"two"\nthree\x1b[2J']
    table = Table("t", "[/]", ["+name"], [[text] for text in texts], "[/]")
    read = [cell for (cell,) in csv.reader(io.StringIO(table.csv()))]
    assert read == ["'+name", "'=1+1", "' @SUM(A1)", "'-2", *texts[3:]]
    assert "<b>" not in table.html()
    assert "[red]a|b[/]" in printed(table)
    assert "\x1b" not in printed(table)
    assert r"| \[red\]a\|b\[/\] |" in table.markdown()
    assert r"a\_b \& 5\% \textbackslash{}x\{\} \\" in table.latex()
    assert r"{[}red{]}a\textbar{}b" in table.latex()


def test_a_narrow_terminal_cuts_no_digits():
    assert "…" not in printed(TABLE, width=24)


def test_a_long_table_continues_over_latex_pages():
    latex = Table("t", "T", ["n"], [[n] for n in range(100)]).latex()
    assert [latex.count(word) for word in (r"\toprule", r"\caption", "\\\\\n")] == [3, 1, 103]


@pytest.mark.parametrize(("name", "rows"), [("../t", [[1]]), ("t", [[1, 2]])])
def test_a_bad_name_or_a_ragged_row_is_refused(name, rows):
    with pytest.raises(ValueError, match="table"):
        Table(name, "T", ["n"], rows)
