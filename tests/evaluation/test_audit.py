"""The audit of effort, the task sets, and resuming an eval."""

import csv
import json

import pytest
from helpers import HIDDEN, PLAIN, played, started

import surehand as sh
from surehand.cli.main import main
from surehand.evaluation import audit, effort, suite, task_sets
from surehand.evaluation.reference import q


def test_looking_at_a_plain_scene_is_over_acting_and_looking_for_a_hidden_target_is_not():
    assert effort.judged(played(PLAIN, gate="fixed-3")[0], 0)["over_acting"] >= 1
    needed = effort.judged(played(HIDDEN)[0], 0)
    assert (needed["over_acting"], needed["under_acting"]) == (0, 0)


def test_saying_absent_with_half_the_table_unseen_is_under_acting():
    result = played(HIDDEN, gate="never")[0]
    assert result.outcome == "absent" and effort.judged(result, 0)["under_acting"] == 1


class Muse(sh.Tool):
    name, description, kind = "Muse", "Thinks once, to no end.", "internal"

    def options(self, situation):
        if not situation.notes.asked and not situation.belief.held:
            yield sh.Option(self.name, {}, 0.1, "muse", gain=0.5)

    def run(self, robot, situation, arguments):
        situation.notes.asked = True
        return sh.ToolResult("mused")


def test_a_thought_that_changes_nothing_is_over_thinking():
    assert effort.judged(played(PLAIN, gate="never", tools=[Muse()])[0], 0)["over_thinking"] == 1


def test_looking_where_a_thought_would_do_is_under_thinking():
    def thinking_is_enough(seed):
        robot = sh.sim("cramped", seed)
        episode = started(robot.scene)[1]
        return episode if effort.under_thinks(episode, sh.Action.LOOK) else None

    episode = next(filter(None, map(thinking_is_enough, range(15))))
    assert not episode.ledger.calls and q(episode.assessment) < effort.LOW_Q
    assert not effort.under_thinks(episode, sh.Action.THINK)
    episode.step(sh.Action.THINK)
    assert q(episode.assessment) >= effort.LOW_Q


def test_task_sets_are_the_intersection_and_the_union():
    internal = [(True, True), (True, False), (True, False), (False, True), (False, False)]
    scenes = [
        {agent: {"internal": own, "solved": own} for agent, own in zip(task_sets.AGENTS, pair, strict=True)}
        for pair in internal
    ]
    assert task_sets.set_sizes(scenes) == [0.6, 0.4, 0.2, 0.8, 0.8]


def test_an_uncovering_counts_once_towards_more_context():
    robot = sh.sim("covered", 552)
    result = sh.Controller(robot, "fixed-1").run(robot.scene.instruction)
    assert task_sets.changes(result) == [result.p_commit - result.calls[0].p_int]


def test_the_regimes():
    assert audit.regime(0.4, 1.5) == "low internal, low external"
    assert audit.regime(1.4, 9.0) == "high internal, high external"


@pytest.mark.usefixtures("no_charts")
def test_an_interrupted_eval_resumes_and_gives_the_same_episodes(tmp_path, monkeypatch, capsys):
    def words(out, seeds="0:3"):
        return ["eval", "--tasks", "helpers:plain", "--seeds", seeds, "--workers", "1", "--out", str(tmp_path / out)]

    play, seen = suite.play, []

    def interrupted_once(job):
        seen.append(job[1])
        if len(seen) == 3:
            raise KeyboardInterrupt
        return play(job)

    monkeypatch.setattr(suite, "play", interrupted_once)
    assert main(words("cut")) == 130
    with (tmp_path / "cut" / "progress.jsonl").open("a") as file:
        file.write('["[\\"Episodes\\", \\"helpers:plain\\", 2]", [{"vers')
    assert main(words("cut", "0:9")) == 2 and "had seeds 0:3" in capsys.readouterr().err
    assert main(words("cut")) == 0 and seen == [0, 1, 2, 2]
    assert main(words("whole")) == 0
    assert (tmp_path / "cut" / "episodes.jsonl").read_text() == (tmp_path / "whole" / "episodes.jsonl").read_text()
    assert main(words("cut")) == 2


def test_an_eval_does_not_resume_after_the_users_gate_was_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "quitter.py").write_text("def gate(observation, mask):\n    return 1\n")
    job = suite.Suite.checked(["helpers:plain"], ["quitter:gate"], range(1), "mujoco", {})
    job.run(1, job.journal(tmp_path / "progress.jsonl", False))
    job.journal(tmp_path / "progress.jsonl", False)
    (tmp_path / "quitter.py").write_text("def gate(observation, mask):\n    return 0\n")
    with pytest.raises(sh.InputError, match="code of your own"):
        job.journal(tmp_path / "progress.jsonl", False)


def test_eval_writes_the_audit(tmp_path):
    words = ["--tasks", "clear", "--gates", "threshold,fixed-3", "--seeds", "0:2", "--workers", "1", "--audit"]
    assert main(["eval", *words, "--out", str(tmp_path)]) == 0
    rows = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    table = list(csv.DictReader((tmp_path / "tables" / "effort.csv").open()))
    fixed = [row for row in rows if row["gate"] == "fixed-3"]
    productivity = sum(row["success"] for row in fixed) / sum(row["external_calls"] for row in fixed)
    assert float(table[1]["productivity"]) == pytest.approx(productivity) and productivity < 0.25
    assert [row["regime"] for row in table] == ["low internal, low external", "low internal, high external"]
    assert "Q_min" in (tmp_path / "report.html").read_text()
