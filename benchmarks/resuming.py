"""Prevents a benchmark from resuming results that came from other code, weights or settings."""

import hashlib
import json
from pathlib import Path

from surehand.files import fingerprint, prepare_folder, write_atomically

STAMP = "measured-with.json"


def claim(out: Path, script: str, **settings: int) -> None:
    """Create the folder `out`. Exit if it holds results from a different package, `script` or `settings`."""
    stamp = out / STAMP
    code = hashlib.sha256(Path(script).read_bytes()).hexdigest()
    now = json.dumps({"version": 1, "package": fingerprint(), "script": code, **settings})
    prepare_folder(out, (), overwrite=False)
    if not any(not path.name.startswith(".") for path in out.iterdir()):
        write_atomically(stamp, now)
    elif not stamp.is_file() or stamp.read_text() != now:
        raise SystemExit(
            f"{out} holds results of other code, weights or settings, so it cannot be resumed. "
            "Delete it, or choose another --out."
        )
