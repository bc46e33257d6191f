"""The manual's examples run or parse, and its links lead somewhere."""

import json
import os
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

import surehand as sh
from surehand.cli.main import COMMANDS, flags_of, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def found(pattern, pages=PAGES, flags=re.S):
    return [(page, text) for page in pages for text in re.findall(pattern, page.read_text(), flags)]


EXAMPLES = found(r"```python\n(.*?)```")


@pytest.mark.parametrize(("page", "code"), EXAMPLES, ids=[page.name for page, _ in EXAMPLES])
def test_the_examples_run(page, code, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert "assert " in code, "an example should show what it expects"
    exec(compile(code, str(page), "exec"), {})


def test_shell_examples_parse(monkeypatch):
    for command in COMMANDS.values():
        monkeypatch.setattr(command, "execute", lambda self: 0)
    pages = [*PAGES, *(ROOT / "examples").glob("*.py")]
    lines = found(r"^(?: {4,}(?:\$ )?|cd examples && )surehand ((?:.*\\\n)*.*)", pages, re.M)
    assert len(lines) > 30
    assert [line for _, line in lines if main(shlex.split(line.replace("\\\n", ""), comments=True))] == []


def test_commands_named_in_passing_have_those_flags():
    for page, words in found(r"`surehand ([a-z][^`]*)`"):
        name = next((name for name in COMMANDS if words.startswith(name)), None)
        assert name and set(re.findall(r"--[\w-]+", words)) <= set(flags_of(name)), (page.name, words)


def test_toml_examples_parse_and_the_first_scene_needs_a_look(tmp_path):
    assert all(tomllib.loads(text) for _, text in found(r"```toml\n(.*?)```"))
    (_, text), *_ = found(r"```toml\n(.*?)```", [ROOT / "docs/scenes.md"])
    (tmp_path / "mine.toml").write_text(text)
    robot = sh.sim(tmp_path / "mine.toml")
    result = sh.Controller(robot).run(robot.scene.instruction)
    assert sh.score(robot, result).success and "Look" in [call.tool for call in result.calls]


def test_the_tutorial_teaches_each_sample_part_and_all_can_be_picked(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["sample_parts.py", "parts"])
    runpy.run_path(str(ROOT / "examples/sample_parts.py"), run_name="__main__")
    assert main(["objects", "list", "parts", "--json"]) == 0
    parts = json.loads(capsys.readouterr().out)["objects"]
    taught = {pair for _, pair in found(r'teach "([^"]*)" --mesh (\S+)', [ROOT / "docs/tutorial.md"])}
    assert {(part["names"][0], os.path.relpath(part["mesh"])) for part in parts if part["target"]} == taught


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
    return anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_links_lead_somewhere():
    links = found(r"\]\(([^):]+)\)")
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page_and_the_code_names_no_other():
    pages = {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}
    assert {name for _, name in found(r"docs/[\w/-]+\.md", PAGES[:1])} == pages
    code = [path for folder in ("surehand", "examples", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    assert {name for _, name in found(r"docs/[\w/-]+\.md", [*code, ROOT / "Makefile"])} <= pages
