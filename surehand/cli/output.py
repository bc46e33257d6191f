"""What `--json` means for every command: one object on stdout, and all else on stderr."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

FORMAT = 1


def narration(as_json: bool) -> AbstractContextManager[Any]:
    """Within it, whatever is printed, by users' parts too, stays out of the JSON's way."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps({"version": FORMAT, **summary}))
