import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import MISSING, PLAIN, played

from surehand.cli.main import main
from surehand.controller.results import trace_file
from surehand.errors import InputError
from surehand.evaluation.logs import read_log
from surehand.skills.tool import ToolResult


@pytest.fixture(scope="module")
def done():
    return played(PLAIN)[0]


def released_at(result, p_right, status="delivered", **changes):
    """The same run, had its release been decided at another p_right."""
    *before, last = result.calls
    last = replace(last, assessment=replace(last.assessment, p_right=p_right), result=ToolResult(status, ""))
    return replace(result, calls=(*before, last), **changes)


def calibrate(capsys, path, risk):
    assert main(["calibrate", "gate", "--log", str(path), "--risk", str(risk), "--json"]) == 0
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


def write_csv(path, rows):
    path.write_text("score,success\n" + "".join(f"{score},{success}\n" for score, success in rows))
    return path


def test_a_csv_gives_alpha_on_its_own_scale(tmp_path, capsys):
    path = write_csv(tmp_path / "log.csv", [(80, "yes")] * 300 + [(20, "no")] * 100)
    found, words = calibrate(capsys, path, 0.02)
    assert [found[key] for key in ("alpha", "accepted_share", "bound", "rows_needed")] == [80, 0.75, 0.02, 0]
    assert "score >= 80" in words
    assert main(["calibrate", "gate", "--log", str(path), "--risk", "0.02"]) == 0
    assert capsys.readouterr().out == words


@pytest.mark.parametrize(
    ("rows", "needed", "advice"),
    [
        ([(0.9, 1)] * 100, 49, "about 49, if none of them fails"),
        ([(0.9, 1), (0.9, 0)] * 100, None, "will not help"),
        ([(0.9, 1), (0.9, 0)] * 5, None, "needs 149 rows"),
        ([(0.1, 1), (0.9, 0)] * 100, None, "negate the scores"),
    ],
)
def test_with_no_certificate_it_says_what_would_help(rows, needed, advice, tmp_path, capsys):
    found, words = calibrate(capsys, write_csv(tmp_path / "log.csv", rows), 0.02)
    assert [found[key] for key in ("alpha", "accepted_share", "bound", "rows_needed")] == [None, 0, None, needed]
    assert advice in words


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("calibrate gait", "Did you mean 'calibrate gate'?"),
        ("calibrate --risk 0.02", "needs a second word"),
        ("calibrate gate --log none.csv", "--risk"),
        ("calibrate gate --log none.csv --risk 2", "give 0.02"),
        ("calibrate gate --log none.csv --risk 0.02 --json", "Cannot read none.csv"),
        ("calibrate gate --logs none.csv", "Did you mean '--log'?"),
        ("calibrate gate --log . --risk 0.02", "holds no trace.jsonl"),
        ("calibrate gate --log trace.jsonl --risk 0.02", "a single run"),
    ],
)
def test_bad_input_gets_status_2(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_the_first_word_alone_lists_its_commands(capsys):
    assert main(["calibrate"]) == 0
    listed = capsys.readouterr().out
    assert "  calibrate gate  " in listed
    assert "doctor" not in listed


def test_help_loads_no_mathematics():
    code = "import sys; from surehand.cli.main import main; main(['calibrate', 'gate', '--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--risk" in words
    assert "scipy" not in words


def test_the_score_is_p_right_at_the_irreversible_decision(done):
    assert done.calls[-1].arguments == {"where": "bin"}
    assert done.p_final == done.calls[-1].assessment.p_right
    absent = played(MISSING)[0]
    assert (absent.outcome, absent.p_final) == ("absent", absent.assessment.p_right)
    assert released_at(done, 0.91, "unconfirmed", outcome="gave_up").p_final == 0.91
    assert released_at(done, 0.91, "contact", outcome="gave_up").p_final is None
    assert replace(done, calls=released_at(done, 0.5).calls + done.calls).p_final == 0.5


def test_a_label_can_be_changed_and_survives_saving_again(done, tmp_path):
    path = done.save(tmp_path / "a" / "b")
    assert trace_file.load(path).success is None
    done.label(np.True_, path.parent)
    assert read_log(tmp_path).successes.tolist() == [True]
    done.label(False, str(path.parent), note="the wrong can")
    done.save(path.parent)
    log = read_log(tmp_path)
    assert (log.scores.tolist(), log.successes.tolist()) == ([done.p_final], [False])
    assert "the wrong can" in path.read_text()


def test_a_label_keeps_what_else_the_trace_holds(done, tmp_path):
    (tmp_path / "trace.jsonl").write_text("".join(done.trace_lines(done.to_dict() | {"seed": 7})))
    assert trace_file.load(done.label(True, tmp_path)).result["seed"] == 7


def test_a_saved_run_is_never_lost(done, tmp_path, monkeypatch):
    path = done.label(True, tmp_path)
    saved = path.read_text()
    with pytest.raises(InputError, match="another run"):
        released_at(done, 0.5).label(False, tmp_path)
    with pytest.raises(InputError, match="True"):
        done.label("no", tmp_path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        done.label(False, tmp_path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], saved)


def test_every_run_in_a_tree_is_a_row_or_is_counted(done, tmp_path, capsys):
    for n in range(40):
        released_at(done, 0.96 + n / 2000).label(True, tmp_path / "monday" / str(n))
    for n in range(10):
        released_at(done, 0.91, robot_seconds=n).label(False, tmp_path / "tuesday" / "late" / str(n))
    done.save(tmp_path / "forgotten")
    replace(done, calls=(), outcome="gave_up").label(False, tmp_path / "stopped")
    replace(done, calls=(), outcome="error").save(tmp_path / "broke")
    shutil.copytree(tmp_path / "monday" / "0", tmp_path / "zero again")
    (tmp_path / "monday" / "loop").symlink_to(tmp_path)
    found, words = calibrate(capsys, tmp_path, 0.1)
    assert (found["alpha"], found["rows"], found["accepted"], found["runs"]["found"]) == (0.96, 50, 40, 54)
    assert found["runs"]["left_out"] == {"unlabelled": 1, "gave_up": 1, "error": 1, "copy": 1}
    assert found["gate"] == f"threshold@{done.thresholds.alpha}/0.96"
    assert all(part in words for part in ("forgotten", "outside the bound: 1 (stopped)", "Label new runs"))

    replace(done, gate="always").label(True, tmp_path / "other")
    found, words = calibrate(capsys, tmp_path, 0.1)
    assert found["gate"] is None
    assert "different gates" in words

    released_at(done, 0.96).label(False, tmp_path / "zero again")
    with pytest.raises(InputError, match="opposite labels"):
        read_log(tmp_path)


def test_unlabelled_runs_certify_nothing(done, tmp_path, capsys):
    done.save(tmp_path)
    found, words = calibrate(capsys, tmp_path, 0.02)
    assert (found["alpha"], found["rows"], found["rows_needed"]) == (None, 0, 149)
    assert "with no label: 1" in words


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "line 1: the trace has format 2"),
        ('"type": "result"', '"type": result', r"line \d+: .* is not a JSON object"),
        ('"type": "result"', '"type": "call"', "not one whole run"),
        ('"success": true', '"success": "no"', "gives no verdict"),
        ('"p_final"', '"p"', "no p_final"),
    ],
)
def test_a_damaged_trace_is_named(old, new, message, done, tmp_path):
    path = done.label(True, tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"trace.jsonl.*{message}"):
        read_log(tmp_path)
