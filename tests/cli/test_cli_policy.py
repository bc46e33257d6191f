"""`--policy` on the commands that play many episodes."""

import json
import sys
from pathlib import Path

import pytest
from helpers import PLAIN
from policy_server import chunk, policy_server, unserved

import surehand as sh
from surehand.cli.hunt import Hunt
from surehand.cli.main import main
from surehand.controller.controller import setup_of
from surehand.controller.scope import certificate_status
from surehand.evaluation import eval_report, eval_tables, summary
from surehand.evaluation.suite import Suite, play
from surehand.skills.policy_trust import PolicyTry, Trust

LAX = ["--risk", "0.3", "--confidence", "0.5", "--seeds", "1900000:1900002", "--workers", "1"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("cell_policy.py").write_text("def act(observation):\n    raise MemoryError\n")
    Path("layout.toml").write_text("steps = 4\n")
    sh.save_scene(PLAIN, "plain.toml")
    yield
    sys.modules.pop("cell_policy", None)


def suite_of(gates=("threshold",), **settings):
    return Suite.checked(["plain.toml"], gates, range(1), "mujoco", settings)


def test_a_certificate_covers_only_its_own_policy_and_layout(capsys):
    flags = ["--policy", "cell_policy:act", "--policy-layout", "layout.toml"]
    assert main(["calibrate", "gate", "--tasks", "plain.toml", *LAX, *flags]) == 0
    assert " ".join(flags) in capsys.readouterr().out
    assert json.loads(Path("certificate.json").read_text())["version"] == 4
    robot, same = sh.sim("plain.toml"), {"policy": "cell_policy:act", "policy_layout": "layout.toml"}

    def says(gate="certificate.json", tries=(), **settings):
        setup = setup_of(sh.Controller(robot, gate, **settings)).trusting(Trust(tries))
        return certificate_status(setup, robot).statement

    assert says(**same).startswith("Certified") and "no earlier tries" in says(**same, tries=[PolicyTry(status="held")])
    assert "certified with a learned policy" in says() and "without a learned policy" in says("threshold", **same)
    assert "policy or its layout has changed" in says(policy="cell_policy:act")
    Path("cell_policy.py").write_text("def act(observation):\n    raise OSError\n")
    assert "policy or its layout has changed" in says(**same)


def test_workers_and_journals_notice_a_changed_policy_or_layout():
    settings = {"policy": "cell_policy:act", "policy_layout": "layout.toml"}
    suite = suite_of(**settings)
    suite.journal(Path("journal"), False).run("Episodes", len, suite.jobs(), 1)
    assert suite_of(**settings).journal(Path("journal"), False).resumes
    Path("layout.toml").write_text("steps = 5\n")
    assert suite.setups(sh.sim(PLAIN))[0].policy.layout.steps == 4
    with pytest.raises(sh.InputError, match="another policy, layout"):
        suite_of(**settings).journal(Path("journal"), False)
    Path("cell_policy.py").write_text("def act(observation):\n    raise OSError\n")
    with pytest.raises(sh.InputError, match="has changed since the command began"):
        play(suite.jobs()[0])


def test_an_evaluation_counts_the_tries_and_its_gates_share_one_link():
    with policy_server(lambda seen: chunk(shape=(10, 7))) as server:
        suite = suite_of(("threshold", "never"), policy=server.url)
        rows = play(suite.jobs()[0])
        assert len(server.links) == 2 and server.seen[0]["prompt"] == PLAIN.instruction  # one link checked the suite
    counted = summary.summarise(rows)[0]
    assert (counted["policy_endings"], counted["policy_deliveries"], counted["deliveries"]) == ({"bad_chunk": 1}, 0, 1)
    tables = {table.name: table.rows for table in eval_report.terminal_tables(suite, rows)}
    assert tables["policy"][0] == ["threshold", 1, 0, 0, 0] and tables["policy_stops"][1] == [
        "never",
        "bad_chunk",
        1,
        1,
    ]
    assert "no usable actions in 2 of 2 tries" in eval_tables.caveats(rows)
    assert f"--policy {server.url}" in eval_tables.replay_command(rows[0], suite.settings)
    assert f"--policy {server.url}" in Hunt(out=Path(), policy=server.url)._command(Path("plain.toml"), 0)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("run --policy-layout layout.toml", "without --policy"),
        ("run --task team-view --policy cell_policy:act", "--policy does nothing with a team"),
        ("eval --tasks teams --out out --policy cell_policy:act", "--policy does nothing with a team"),
        ("calibrate gate --risk 0.1 --log log.csv --policy cell_policy:act", "--policy does nothing with --log"),
        ("calibrate gate --risk 0.1 --tasks plain.toml --policy ws://127.0.0.1:{port}", "server does not answer"),
        ("train --out out --policy cell_policy:act", "Unknown argument '--policy'"),
    ],
)
def test_a_policy_is_refused_where_it_would_do_nothing(words, says, capsys):
    assert main(words.format(port=unserved()).split()) == 2 and says in capsys.readouterr().err
