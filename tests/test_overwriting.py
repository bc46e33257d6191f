"""Two writers never replace each other's results, and a kill during --overwrite leaves one whole result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from surehand import files
from surehand.cli.main import main
from surehand.overwriting import Backup

EARLIER = {"a.txt": "earlier a", "record/log": "earlier log", "record/stale": "earlier only"}
NEW = {"a.txt": "new a", "record/log": "new log", "b.txt": "new only"}
PLAIN = "--tasks helpers:plain --workers 1"
RUN = "run --task helpers:plain --out out"


def write(folder, content):
    for name, text in content.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    visible = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode("latin-1") for path in visible}


def test_every_moment_of_a_replacement_has_a_whole_result_and_no_mixture(tmp_path, monkeypatch):
    out, moments = tmp_path / "out", []
    write(out, EARLIER | {"mine.txt": "the user's"})
    backup = Backup(out, "eval")

    def watched(change):
        def call(*arguments, **options):
            change(*arguments, **options)
            moments.append(({k: v for k, v in read(out).items() if k in EARLIER | NEW}, read(backup.path / "1")))

        return call

    for name in ("rename", "replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    with backup.replacing(["a.txt", "record/stale"]) as draft:
        write(draft, NEW)
    assert len(moments) > 10
    for in_place, kept in moments:
        assert in_place in (EARLIER, NEW) or kept == EARLIER
        assert len({text.split()[0] for text in in_place.values()}) <= 1
    assert read(out) == NEW | {"mine.txt": "the user's"}


def test_a_replacement_that_fails_leaves_the_earlier_result_in_place(tmp_path):
    write(tmp_path, EARLIER)
    with pytest.raises(KeyboardInterrupt), Backup(tmp_path, "eval").replacing(EARLIER) as draft:
        write(draft, NEW)
        raise KeyboardInterrupt
    assert read(tmp_path) == EARLIER


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (RUN, "trace.jsonl"),
        (RUN, "report.html"),
        (f"eval {PLAIN} --seeds 0:1 --out out", "episodes.jsonl"),
        (f"train {PLAIN} --out out", "gate.json"),
        (f"calibrate gate {PLAIN} --risk 0.5 --out out/c.json", "c.json"),
    ],
)
def test_a_command_refuses_what_another_is_writing(words, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(Path("out"), {name: "in progress"})
    with files.locked(Path("out", name)):
        assert main([*words.split(), "--overwrite"]) == 2
    assert "Another running program is writing" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {name: "in progress"}


def test_a_lock_lasts_until_its_process_is_killed(tmp_path):
    code = "import sys, pathlib; from surehand import files\nwith files.reserving_outputs():\n"
    code += " files.prepare_folder(pathlib.Path(sys.argv[1]), ['a.json'], False); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other, files.reserving_outputs():
        other.stdout.readline()
        files.prepare_folder(tmp_path, ["b.json"], overwrite=False)
        with pytest.raises(files.InputError, match="Another running program"):
            files.prepare_folder(tmp_path, ["a.json"], overwrite=True)
        other.kill()
        other.wait()
        files.prepare_folder(tmp_path, ["a.json"], overwrite=False)
    assert not list(tmp_path.iterdir())


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_an_earlier_run_outlives_interrupted_overwrites(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("surehand.evaluation.run_report.write_report", lambda *_: None)
    write(Path("out"), earlier := {"trace.jsonl": "trace", "report.html": "page", "record/log.jsonl": "log"})
    with monkeypatch.context() as patch:
        patch.setattr("surehand.controller.episode.Episode.advance", interrupt)
        assert [main([*RUN.split(), "--overwrite"]) for _ in range(2)] == [130, 130]
    assert read(Path("out/run.before-overwrite/1")) == earlier
    Path("out/trace.jsonl").unlink()
    shutil.rmtree("out/record")
    assert main(RUN.split()) == 2
    assert "already holds run.before-overwrite" in capsys.readouterr().err
    assert main([*RUN.split(), "--overwrite"]) == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["record", "trace.jsonl"]


def test_an_earlier_gate_stays_until_the_new_training_ends(tmp_path, monkeypatch):
    write(tmp_path, earlier := {"gate.json": "gate", "certificate.json": "proof", "checkpoint/state.safetensors": "x"})
    words = ["train", *PLAIN.split(), "--out", str(tmp_path)]
    monkeypatch.setattr("surehand.training.session.train", interrupt)
    assert (main([*words, "--overwrite"]), main(words)) == (130, 2)
    assert read(tmp_path) == {f"train.before-overwrite/1/{name}": text for name, text in earlier.items()}
    monkeypatch.setattr("surehand.training.session.train", lambda *_: None)
    monkeypatch.setattr("surehand.cli.train.Train._print_summary", lambda *_: {})
    assert main([*words, "--resume"]) == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("renames", range(4))
def test_an_interrupted_swap_keeps_the_earlier_folders_and_shows_no_mixture(renames, tmp_path, monkeypatch):
    def fill(folder, text):
        for name in ("data", "meta"):
            (folder / name).mkdir()
            (folder / name / "file").write_text(text)

    def rename(path, target):
        if next(done) == renames:
            raise KeyboardInterrupt
        return real(path, target)

    fill(tmp_path, "earlier")
    real, done = Path.rename, iter(range(4))
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt), Backup(tmp_path, "export").swapping(("data", "meta")) as draft:
        fill(draft, "new")
    assert [file.read_text() for file in tmp_path.rglob("file")].count("earlier") == 2
    assert (tmp_path / "meta").exists() == (renames == 0)
