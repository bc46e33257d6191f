"""What a cell's supervisor relies on: exit statuses, order ids, and a trace that is written as the run goes."""

import errno
import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from helpers import PLAIN

import surehand as sh
from surehand.cli.main import main
from surehand.controller.results import trace_file
from surehand.evaluation.logs import read_log

ORDER = '007 <b>"é"</b>\n\x1b[2J'


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def quits(observation, mask):
    return sh.Action.GIVE_UP


def breaks(observation, mask):
    raise sh.InputError("my gate broke")


def interrupted(observation, mask):
    raise KeyboardInterrupt


def empty(rng):
    return sh.Scene(instruction="red can", objects=())


@pytest.mark.parametrize(
    ("flags", "outcome", "status"),
    [
        ("--task helpers:plain", "done", 0),
        (f"--task {__name__}:empty", "absent", 3),
        (f"--task helpers:plain --gate {__name__}:quits", "gave_up", 4),
        (f"--task helpers:plain --gate {__name__}:breaks", "error", 5),
        (f"--task helpers:plain --gate {__name__}:interrupted", "error", 130),
    ],
)
def test_each_outcome_has_its_own_exit_status(flags, outcome, status, capsys):
    assert main(["run", *flags.split(), "--exit-outcome", "--json"]) == status
    assert json.loads(capsys.readouterr().out)["outcome"] == outcome


def test_the_order_id_stays_text_and_the_default_status_is_zero(tmp_path, capsys):
    words = ["run", "--task", "helpers:plain", "--gate", f"{__name__}:quits", "--json"]
    assert main([*words, "--order-id", ORDER, "--out", str(tmp_path)]) == 0
    printed, (start, result) = capsys.readouterr(), lines(tmp_path / "trace.jsonl")
    assert json.loads(printed.out)["order_id"] == start["order_id"] == result["order_id"] == ORDER
    assert "\x1b" not in printed.err and "wall_time" not in printed.out
    assert "007 &lt;b&gt;" in (tmp_path / "report.html").read_text()
    assert [main([*words, "--exit-outcome", "--order-id", bad]) for bad in (" ", "x" * 501, "\udcff")] == [2, 2, 2]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A recorded run: its result, its trace's path, and the trace's text and inode after each call."""
    path, seen = tmp_path_factory.mktemp("run") / "trace.jsonl", []

    def tail(call):
        seen.append((path.read_text(), path.stat().st_ino))
        with pytest.raises(sh.InputError, match="Another running program"):
            trace_file.save(path.parent, "")

    return sh.Controller(sh.sim(PLAIN)).run(PLAIN.instruction, tail, record=path.parent, order_id="7"), path, seen


def test_a_trace_only_grows_and_each_line_has_its_wall_clock_time(run, tmp_path):
    result, path, seen = run
    whole = path.read_text()
    assert [text.count("\n") for text, _ in seen] == list(range(2, len(result.calls) + 2))
    assert all(whole.startswith(text) and inode == path.stat().st_ino for text, inode in seen)
    times = [datetime.fromisoformat(line["wall_time"]) for line in lines(path)]
    assert times == sorted(times) and times[0] < times[-1] and abs(datetime.now(UTC) - times[0]) < timedelta(hours=1)
    assert result.order_id == "7" and result.save(tmp_path).read_text() == whole


def test_wall_clock_times_do_not_make_equal_runs_differ(run, tmp_path):
    result, path, _ = run
    again = sh.Controller(sh.sim(PLAIN)).run(PLAIN.instruction, order_id="7")
    assert again.to_dict() == result.to_dict()
    assert trace_file.load(again.save(tmp_path)).identity == trace_file.load(path).identity
    with pytest.raises(sh.InputError, match="another run"):
        replace(again, order_id="8").save(tmp_path)
    with pytest.raises(sh.InputError, match="another run"):
        sh.Controller(sh.sim(PLAIN)).run(PLAIN.instruction, record=tmp_path)


def test_a_trace_that_is_cut_at_any_byte_keeps_its_finished_calls(run):
    whole = run[1].read_text()
    for end in range(len(whole) - 1):
        trace = trace_file._parse(whole[:end], Path("cut"))
        assert (trace.result["outcome"], len(trace.calls)) == ("error", max(whole[: end + 1].count("\n") - 1, 0))


def test_a_log_counts_killed_runs_and_scores_one_that_had_released(run, tmp_path):
    result, _, seen = run
    for name, text in {"early": seen[0][0] + '{"type": "ca', "late": seen[-1][0]}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "trace.jsonl").write_text(text)
    with (tmp_path / "late" / "trace.jsonl").open("a") as file:
        file.write(trace_file.label_line(False, ""))
    log = read_log(tmp_path)
    assert (log.scores.tolist(), log.successes.tolist(), log.runs.left_out["error"]) == ([result.p_final], [False], 1)
    assert trace_file.load(result.label(True, tmp_path / "early")).result["outcome"] == "done"


def test_a_disk_that_fills_for_a_while_stops_neither_the_robot_nor_the_trace(tmp_path, monkeypatch):
    syncs, real = [], os.fsync

    def full_once(descriptor):
        syncs.append(descriptor)
        if len(syncs) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    controller = sh.Controller(sh.sim(PLAIN))
    monkeypatch.setattr("os.fsync", full_once)
    with pytest.warns(RuntimeWarning, match="No space"):
        result = controller.run(PLAIN.instruction, record=tmp_path)
    trace = trace_file.load(tmp_path / "trace.jsonl")
    assert (trace.result["outcome"], len(trace.calls)) == ("done", len(result.calls))
