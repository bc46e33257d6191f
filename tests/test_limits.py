"""Input past the limits of docs/files.md, and earlier results under a full disk, a kill or another run."""

import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from surehand import files
from surehand.cli.main import main
from surehand.robot.formats.image_files import png, read_depth


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("run --scene", "1 MB"),
        ("run --profile", "1 MB"),
        ("calibrate gate --risk 0.1 --log", "200 MB"),
        ("calibrate hand-eye --poses", "200 MB"),
    ],
)
def test_a_huge_file_is_refused_with_the_limit(tmp_path, monkeypatch, capsys, command, limit):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(10**10)  # sparse
    assert main([*command.split(), "huge.txt"]) == 2
    assert f"huge.txt is larger than the limit of {limit}" in capsys.readouterr().err


def test_an_image_is_refused_by_its_header(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cv2.imdecode", lambda *_: pytest.fail("it was unpacked"))
    (tmp_path / "wide.png").write_bytes(png(np.zeros((40, 10_001), np.uint16)))
    with pytest.raises(files.InputError, match="limit of 4096 pixels"):
        read_depth(tmp_path / "wide.png")
    assert main(["calibrate", "camera", "--images", ".", "--board", "9x6", "--square", "0.025"]) == 2
    assert "limit of 10000 pixels" in capsys.readouterr().err


def test_a_full_disk_leaves_the_earlier_file_and_no_litter(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    files.write_atomically(path := tmp_path / "result.json", "earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.write_atomically(path, "later")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_a_kill_in_mid_write_leaves_the_earlier_file(tmp_path):
    files.write_atomically(path := tmp_path / "result.json", "earlier")
    code = "import os, pathlib; from surehand import files; os.fsync = lambda _: os._exit(9)\n"
    code += f"files.write_atomically(pathlib.Path({str(path)!r}), 'later')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert path.read_text() == "earlier"


EVAL = "eval --tasks clear --gates never --seeds 0:1 --workers 1 --out ."


@pytest.mark.parametrize(
    ("progress", "message"),
    [(None, "already holds episodes.jsonl"), ('{"version": 1}\n', "already holds"), ("my notes\n", "in the way")],
)
def test_eval_replaces_results_only_if_told_or_resuming(tmp_path, monkeypatch, capsys, progress, message):
    monkeypatch.chdir(tmp_path)
    earlier = {"episodes.jsonl": "earlier"} | ({"progress.jsonl": progress} if progress else {})
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    assert main(EVAL.split()) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


@pytest.mark.usefixtures("no_charts")
def test_a_full_disk_is_a_fault_that_leaves_an_earlier_evaluation_whole(tmp_path, monkeypatch, capsys):
    def full_after_the_journal(descriptor):
        if (tmp_path / "progress.jsonl").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", full_after_the_journal)
    for name in ("episodes.jsonl", "report.html"):
        (tmp_path / name).write_text("earlier")
    assert main([*EVAL.split(), "--overwrite"]) == 1
    assert "No space left" in capsys.readouterr().err
    assert (tmp_path / "episodes.jsonl").read_text() == (tmp_path / "report.html").read_text() == "earlier"


def test_a_benchmark_resumes_only_what_the_same_code_began(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    import resuming

    resuming.claim(tmp_path, __file__, updates=1)
    resuming.claim(tmp_path, __file__, updates=1)
    with pytest.raises(SystemExit, match="cannot be resumed"):
        resuming.claim(tmp_path, __file__, updates=2)
    monkeypatch.setattr(resuming, "fingerprint", lambda: "other weights")
    with pytest.raises(SystemExit, match="cannot be resumed"):
        resuming.claim(tmp_path, __file__, updates=1)
