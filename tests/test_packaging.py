import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_runs_outside_the_checkout_with_no_download_and_no_torch(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "surehand", source / "surehand", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        assert max(entry.file_size for entry in wheel.infolist()) < 10e6
        wheel.extractall(site)
    for compiled in (ROOT / "surehand").rglob("*.nb[ic]"):  # numba uses these only where the source is the same
        copy = site / compiled.relative_to(ROOT)
        if copy.parent.parent.is_dir():
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(compiled, copy)
    code = (
        "import socket, sys; socket.socket.connect = None\n"
        "import surehand.cli.main as cli\n"
        f"assert cli.__file__.startswith({str(site)!r})\n"
        "status = cli.main(['run', '--gate', 'learned', '--json', '--out', 'out'])\n"
        "assert not {'torch', 'open_clip', 'matplotlib'} & {*sys.modules}\n"  # they are slow to import
        "sys.exit(status)"
    )
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HOME": str(tmp_path / "empty")}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["success"]
    assert (tmp_path / "out" / "report.html").stat().st_size > 50_000
