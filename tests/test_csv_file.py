import re
import tracemalloc
from types import SimpleNamespace

import pytest

from surehand.errors import InputError
from surehand.evaluation.logs import read_log

CLEAN = "score,success\n0.853,1\n0.5,0\n1,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        log = read_log(path)
        return SimpleNamespace(scores=log.scores.tolist(), successes=log.successes.tolist(), notes=log.notes)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("0.5", "\uff10\uff0e\uff15"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Objekt;Score;SUCCESS\nK\xe4se;0,853;WAHR\nT\xfcte;0,5;FALSCH\n;1;WAHR".encode("cp1252"),
        'score,success\n"0,853",yes\n"0,5",No\n1,Y\n',
        ' "success" , "score" \n "TRUE" , "8.53E-01" \nfalse, .5\n1.0,+1.\n',
        ",score,success\n0,0.853,True\n1,0.5,False\n2,1.0,True\n",
        "a;b,score,c|d,success\n,0.853,,1\n,0.5,,0\n,1,,1\n",
        "Weight, g;Score (0,1);Success\n1,5;0,853;1\n2;0,5;0\n3;1;1\n",
        '"two\nlines";score;success\n;0.853;1\n;0.5;0\n;1;1\n',
        "# score,success\n0.853,1\n0.5,0\n1,1\n",
        'id,score [0-1],Success?,"free\ntext"\n#1,0.853,1,"a, b"\n#2,0.5,0,5" can\n#3,1,1\n',
    ],
)
def test_a_saved_sheet_reads_as_the_clean_file(read, content):
    log = read(content)
    assert (log.scores, log.successes, log.notes) == ([0.853, 0.5, 1], [True, False, True], [])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("score and success by pick\n\n" + CLEAN, "above the header: line 1."),
        ('"Cell 3;;\nMarch;;\n' + CLEAN.replace(",", ";"), "above the header: lines 1, 2."),
        ("score;success\n85,3\u00a0%;1\n50%;0\n100%;1\n", "85% is 0.85"),
        (CLEAN + "\ufeffscore,success\n", "repeat of the header: line 5."),
        (CLEAN.replace("success", "success\n[0-1],-"), "row of units: line 2."),
        (CLEAN + "# after lunch\n", "comment: line 5."),
        ('score,success,note\n0.853,1,"\n0.1,0,"\n0.5,0\n1,1\n', "several lines: line 2."),
    ],
)
def test_whatever_is_passed_over_is_reported(read, content, note):
    log = read(content)
    assert (log.scores, log.successes) == ([0.853, 0.5, 1], [True, False, True])
    assert [note in each for each in log.notes] == [True]


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ["1,234.5", "2,000", "\u22123"], [1234.5, 2000, -3]),
        (";", ["1.234,5", "2.000", "1 000,5"], [1234.5, 2000, 1000.5]),
        (";", ["1,234", "7"], [1.234, 7]),
        (",", ["1.234", "7"], [1.234, 7]),
        ("\t", ["1,234", "0,5"], [1.234, 0.5]),
        (";", ["0.5", "0,25"], [0.5, 0.25]),
    ],
)
def test_the_column_settles_what_a_mark_means(read, separator, cells, values):
    assert read(f"score{separator}success\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)).scores == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("score,success\n", "no rows below its header on line 1"),
        ("Picks\nscore,sucess\n1,1", "line 2: no column is named success; the line holds 'score', 'sucess'. Rename 's"),
        ("0.5,1\n0.6,0\n", "line 1: no column is named score or success"),
        ("score,success,Score\n1,1,1\n", "line 1: more than one column is named score"),
        (CLEAN + "\n,1\n", "line 6: score is empty. Write a number"),
        (CLEAN + "0.4\n", "line 5: success is empty. Write 1 or 0"),
        (CLEAN + "nan,1\n", "line 5: score 'nan' is not a finite number"),
        (CLEAN + "1e999,1\n", "line 5: score '1e999' is not a finite number"),
        (CLEAN + "#DIV/0!,0\n", "line 5: score '#DIV/0!'"),
        (CLEAN + "Total,2\n", "line 5: score 'Total'"),
        (CLEAN + "0.4,0.7\n", "line 5: success '0.7' is neither yes nor no"),
        (CLEAN + "0,1,1\n", "line 5: the row has more cells"),
        ("success,score,\n1,0,85,\n", "line 2: the row has more cells"),
        (CLEAN + '"0.4,1\n0.3,0\n', "line 5: a cell opens with a quote"),
        ('score,success\n"1,234",1\n999,1\n', "line 2: score '1,234' could be 1.234 or 1234"),
        ("score;success\n1.234;1\n999;1\n", "line 2: score '1.234' could be 1.234 or 1234"),
        ("score,success\n85%,1\n90,1\n", "line 3: score '90' has no % sign"),
        pytest.param(CLEAN + "1,1" + "," * 2_000_000, "line 5: a line may hold 2,000,000 characters", id="long line"),
        pytest.param(CLEAN + "1" * 200_000, "line 5: a cell is over 131072 characters long", id="long cell"),
        (b"PK\x03\x04\x00", "Save the sheet as CSV"),
        (CLEAN.encode("utf-16-le"), "Save it as CSV in UTF-8"),
    ],
)
def test_bad_input_names_the_line_the_cause_and_the_fix(read, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


def test_a_long_log_is_read_whole_in_a_small_multiple_of_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("surehand.csv_file.MAX_LINE_LENGTH", 1000)  # also the size of a block
    monkeypatch.setattr("surehand.csv_file.read_bytes", lambda path: path.read_bytes())  # it reserves the whole limit
    path = tmp_path / "log.csv"
    path.write_text("score,success\n" + "".join(f"0.{row:05d},{row % 2}\n" for row in range(50_000)))
    tracemalloc.start()
    try:
        log = read_log(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert log.scores.tolist() == [row / 100_000 for row in range(50_000)]
    assert log.successes.sum() == 25_000
    assert peak < 5 * path.stat().st_size
