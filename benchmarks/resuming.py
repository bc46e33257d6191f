"""Keeps a benchmark from resuming what other code, other weights or other settings began."""

import hashlib
import json
from pathlib import Path

from surehand.files import fingerprint, prepare_folder, write_atomically

STAMP = "measured-with.json"


def claim(out: Path, script: str, **settings: int) -> None:
    """Make `out`, or exit unless the same package, `script` and `settings` made all that it holds."""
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
