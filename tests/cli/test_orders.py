"""`surehand run --orders`: many orders on one robot."""

import io
import json
import os
import sys

import pytest
from helpers import PLAIN
from test_cli_robot import CELL, cell  # noqa: F401

import surehand as sh
from surehand.cli import orders, run
from surehand.cli.main import main

RUN = ["run", "--task", "helpers:plain"]
QUITS = ["--gate", "test_supervisor:quits"]
TYPED = 'red can\n\n# a note\n  the "caf\u00e9 # 2 cup"  # urgent\nthe #3 box\n'


def printed(capsys):
    out, err = capsys.readouterr()
    return [json.loads(line) for line in out.splitlines()], err


def listed(folder, *lines):
    (folder / "orders.txt").write_text("\n".join(lines))
    return ["--orders", str(folder / "orders.txt")]


def piped(monkeypatch, raw):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(raw))))


def two_orders(rng):
    return sh.Scene(**dict(PLAIN) | {"orders": [{"instruction": "green box", "changes": [{"object": "other"}]}]})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_files_and_pipes_give_the_same_orders_however_they_were_saved(encoding, end, tmp_path, monkeypatch):
    raw = TYPED.replace("\n", end).encode(encoding)
    (tmp_path / "orders").write_bytes(raw)
    piped(monkeypatch, raw)
    right = [("red can", 1, 1), ('the "caf\u00e9 # 2 cup"', 2, 4), ("the #3 box", 3, 5)]
    for read in (orders.from_file(tmp_path / "orders"), orders.from_standard_input()):
        assert [(order.text, order.number, order.line) for order in read] == right


def test_each_order_is_scored_and_has_a_folder_that_replays_alone(tmp_path, capsys):
    words = [*RUN, *listed(tmp_path, "red can", "red can"), "--out", str(tmp_path / "out"), "--order-id", "PO"]
    assert main([*words, "--json", "--exit-outcome", "--learn", str(tmp_path / "learnt")]) == 3
    (first, second), err = printed(capsys)
    assert [(each["order_id"], each["outcome"], each["success"]) for each in (first, second)] == [
        ("PO-1", "done", True),
        ("PO-2", "absent", True),
    ]
    assert "from memory" in second["certificate"] and "from memory" not in first["certificate"]
    assert err.index("1. put the red can in the bin") < err.index("PickUp") and "episode 2 of" in err
    assert sh.replay(tmp_path / "out" / "order-0002").parted is None

    assert main(words) == 2 and "already holds order-0001" in capsys.readouterr().err
    listed(tmp_path, "green box")
    assert main([*words, *QUITS, "--overwrite"]) == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["order-0001"]


def test_a_file_with_a_bad_line_moves_nothing(cell, tmp_path, capsys):  # noqa: F811
    words = ["run", "--robot", CELL, "--arm", "--out", "out"]
    assert main([*words, *listed(tmp_path, "red can", "", "do not fetch the red can", "where is it?")]) == 2
    err = capsys.readouterr().err
    assert "Line 3: " in err and "Line 4: " in err and "Line 1" not in err
    assert cell.told == ["close"] and not (tmp_path / "out").exists()


def test_a_pipe_gets_each_answer_before_it_sends_the_next_order(monkeypatch, capsys):
    reading, writing = os.pipe()
    later, say = [b"where is it?\n", b"green box\n"], run.print_json

    def answer(summary):
        say(summary)
        os.write(writing, later.pop(0)) if later else os.close(writing)

    os.write(writing, b"red can\n")
    monkeypatch.setattr(run, "print_json", answer)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main([*RUN, *QUITS, "--orders", "-", "--json", "--no-memory"]) == 2
    summaries, err = printed(capsys)
    assert [(each["line"], each["outcome"]) for each in summaries] == [(1, "gave_up"), (2, "refused"), (3, "gave_up")]
    assert "Line 2 was skipped" in err and "from memory" not in err


@pytest.mark.parametrize(("raised", "status"), [(sh.RobotError("the cable is out"), 1), (KeyboardInterrupt(), 130)])
def test_a_fault_or_a_signal_stops_the_later_orders(raised, status, cell, tmp_path, capsys):  # noqa: F811
    def fail(name):
        if name == "follow":
            raise raised

    cell.before = fail
    assert main(["run", "--robot", CELL, "--arm", "--json", *listed(tmp_path, "red can", "green box")]) == status
    summaries, err = printed(capsys)
    assert [each["outcome"] for each in summaries] == ["error"] and cell.told.count("follow") == 1
    assert err.index("1. put the green box in the bin") < err.index("error:")  # the person who arms sees every order


def test_a_scene_runs_its_own_orders_with_its_changes(capsys):
    assert main(["run", "--task", f"{__name__}:two_orders", "--json"]) == 0
    assert [(each["outcome"], each["success"]) for each in printed(capsys)[0]] == [("done", True), ("absent", True)]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--orders", "-", "--instruction", "red can"], "not both"),
        (["--orders", "-", "--ask-me"], "as answers"),
        (["--orders", os.devnull], "holds no order"),
        (["--orders", "no-such-file"], "Check the path"),
        (["--no-memory"], "does nothing"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, advice, capsys):
    assert main([*RUN, *flags]) == 2 and advice in capsys.readouterr().err
