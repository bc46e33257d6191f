"""Implements `--json` for every command: objects go to stdout, one to a line, and everything else to stderr."""

import json
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

FORMAT = 1


def narration(as_json: bool) -> AbstractContextManager[Any]:
    """Send all printing to stderr if `as_json` is set, including what users' own parts print."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps({"version": FORMAT, **summary}), flush=True)
