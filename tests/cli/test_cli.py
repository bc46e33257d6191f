import json
import re
import subprocess
import sys

import pytest

from surehand.cli.main import main
from surehand.evaluation import health


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_run_prints_one_json_object_and_writes_a_self_contained_report(tmp_path, capsys):
    assert main(["run", "--task", "occluded", "--seed", "0", "--json", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    run = json.loads(printed.out)
    assert (run["outcome"], run["success"], run["wrong"], len(run["delivered"])) == ("done", True, False, 1)
    external = [call for call in run["calls"] if call["kind"] == "external"]
    assert run["extra_calls"] == len(external) - 2 > 0
    assert all(
        call[key] for call in external for key in ("objective", "uncertainty", "expected_change", "stop_condition")
    )
    assert printed.err.count("p_int") == len(run["calls"])
    trace = lines(tmp_path / "trace.jsonl")
    assert [line["type"] for line in trace] == ["start", *["call"] * len(run["calls"]), "result"]
    assert trace[0]["version"] == 1
    page = (tmp_path / "report.html").read_text()
    assert {source[:10] for source in re.findall(r'src="([^"]*)"', page)} == {"data:image"}
    assert all(f"The {name} map" in page for name in ("occlusion", "identity", "depth", "grasp"))

    assert main(["run", "--out", str(tmp_path)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert lines(tmp_path / "trace.jsonl") == trace


def test_another_instruction_is_scored_by_its_own_words(capsys):
    main(["run", "--task", "helpers:plain", "--instruction", "Fetch the GREEN  cube.", "--json"])
    run = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (run["success"], run["delivered"]) == (True, ["other"])


def test_names_stay_text_in_the_report(tmp_path):
    assert main(["run", "--task", "helpers:hostile", "--out", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script" in page


@pytest.mark.usefixtures("no_charts")
def test_eval_writes_a_row_for_each_episode_and_states_the_promise_of_every_certified_gate(tmp_path, capsys):
    words = "eval --tasks clear --gates threshold,never,learned --seeds 5:6 --workers 1"
    assert main([*words.split(), "--out", str(tmp_path)]) == 0
    promised = [line.split(":")[0] for line in capsys.readouterr().out.splitlines() if ": Certified" in line]
    assert promised == ["threshold", "learned"]
    keys = "task seed gate engine outcome success wrong extra_calls internal_calls robot_seconds p_commit commit_ok"
    assert [set(keys.split()) - set(episode) for episode in lines(tmp_path / "episodes.jsonl")] == [set()] * 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fly", "Valid commands: run, eval"),
        ("run --task ocluded", "Did you mean 'occluded'? Valid tasks: clear, occluded, absent"),
        ("run --engine ode", "Valid engines: mujoco, pybullet"),
        ("run --task clear --scene a.toml", "not both"),
        ("run --scene none.toml", "Cannot read"),
        ("run --gate sometimes", "Valid gates: threshold, never, always"),
        ("run --gate nowhere:gate", "Cannot import"),
        ("run --without Sniff", "Valid tools: Look, MoveTo, PickUp, Place"),
        ("run --tools Sniff", "Valid tools: Look"),
        ("run --sed 3", "--seed"),
        ("run --seed three", "--seed"),
        ("run --seed -1", "whole number"),
        ("run stray", "Valid arguments"),
        ("run --instruction banana", "It knows the colours"),
        ("eval --out x --tasks clear,foggy", "Valid tasks"),
        ("eval --out x --seeds 9:3", "A:B"),
        ("eval --out x --workers 0", "1 or more"),
        ("eval", "--out"),
        ("eval --out x --seeds 2000000:2000000100", "limit is 100,000"),
        ("eval --out x --seeds 0:99999999999999999999999", "limit is 100,000"),
        ("eval --out x --seeds 0:100000 --tasks clear --sweep", "limit is 500,000"),
        ("calibrate gate --risk 0.02 --seeds 1100000:1100000100", "limit is 100,000"),
        ("train --out x --scenes 2000000000", "limit is 100,000"),
    ],
)
def test_bad_input_gets_status_2_and_lists_what_is_valid(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    code = "import sys; from surehand.cli.main import main\n"
    code += "main(['run', '--help']); print(*(f'<{m}>' for m in sys.modules))"
    words = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())
    assert {"--task", "<tyro>"} <= words
    assert not words & {"<torch>", "<mujoco>", "<numba>", "<open_clip>"}


def test_doctor_passes_here_and_fails_when_a_part_is_broken(capsys, monkeypatch):
    assert main(["doctor", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ok"]
    monkeypatch.setitem(health.LIBRARIES, "no_such_library", "none")
    assert main(["doctor"]) == 1
    assert re.search(r"FAILED +libraries.*Reinstall", capsys.readouterr().out)
