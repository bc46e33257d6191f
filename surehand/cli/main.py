"""The `surehand` command. The exit status is 0 when the command did its job, 2 for bad input and 1 for a fault."""

import dataclasses
import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

import tyro

from surehand import __version__
from surehand.cli.approve import Approve
from surehand.cli.calibrate_camera import CalibrateCamera
from surehand.cli.calibrate_gate import CalibrateGate
from surehand.cli.calibrate_grounder import CalibrateGrounder
from surehand.cli.calibrate_hand_eye import CalibrateHandEye
from surehand.cli.doctor import Doctor
from surehand.cli.eval import Eval
from surehand.cli.export_lerobot import ExportLerobot
from surehand.cli.hunt import Hunt
from surehand.cli.learning import Learning
from surehand.cli.objects import ObjectsGet, ObjectsList
from surehand.cli.perceive import Perceive
from surehand.cli.replay import Replay
from surehand.cli.run import Run
from surehand.cli.serve_mcp import ServeMcp
from surehand.cli.serve_remote import ServeRemote
from surehand.cli.serve_ros import ServeRos
from surehand.cli.teach import Teach
from surehand.cli.train import Train
from surehand.errors import InputError, SurehandError, pick, unknown
from surehand.files import reserving_outputs

COMMANDS: dict[str, Any] = {
    "run": Run,
    "eval": Eval,
    "train": Train,
    "hunt": Hunt,
    "perceive": Perceive,
    "teach": Teach,
    "calibrate gate": CalibrateGate,
    "calibrate grounder": CalibrateGrounder,
    "calibrate camera": CalibrateCamera,
    "calibrate hand-eye": CalibrateHandEye,
    "export lerobot": ExportLerobot,
    "objects get": ObjectsGet,
    "objects list": ObjectsList,
    "serve ros": ServeRos,
    "serve remote": ServeRemote,
    "serve mcp": ServeMcp,
    "approve": Approve,
    "replay": Replay,
    "learning": Learning,
    "doctor": Doctor,
}
"""The commands by name. A name has one or two words."""
_HELP = ("-h", "--help", "help")
_PLAIN_FLAGS = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names must print in any locale
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (SurehandError, OSError) as error:
        print(f"surehand: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("surehand: interrupted", file=sys.stderr)
        return 130


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in _HELP:
        print(_overview(list(COMMANDS)))
        return 0
    if words[0] == "--version":
        print(f"surehand {__version__}")
        return 0
    first = pick("command", words[0], dict.fromkeys(name.split()[0] for name in COMMANDS))
    if first in COMMANDS:
        return _execute(first, words[1:])
    family = [name for name in COMMANDS if name.split()[0] == first]
    if len(words) == 1 or words[1] in _HELP:
        print(_overview(family))
        return 0
    if words[1].startswith("-"):
        raise InputError(f"{first} needs a second word before its options. Valid commands: {', '.join(family)}.")
    return _execute(pick("command", f"{first} {words[1]}", family), words[2:])


def flags_of(name: str) -> list[str]:
    fields = dataclasses.fields(COMMANDS[name])
    return [f"--{field.name.replace('_', '-')}" for field in fields if field.kw_only and field.init]


def _execute(name: str, words: list[str]) -> int:
    flags = flags_of(name)
    for word in words:
        flag = word.partition("=")[0].replace("_", "-")
        if flag.startswith("--") and flag not in (*flags, "--help"):
            raise unknown("argument", flag, flags)
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            command = tyro.cli(COMMANDS[name], prog=f"surehand {name}", args=words, config=_PLAIN_FLAGS)
    except SystemExit as leaving:
        if leaving.code:
            raise InputError(f"\n{complaint.getvalue()}Valid arguments: {', '.join(flags)}.") from None
        return 0
    with reserving_outputs():
        return int(command.execute())


def _overview(names: list[str]) -> str:
    width = max(map(len, names)) + 2
    lines = [f"  {name:{width}}{COMMANDS[name].__doc__.splitlines()[0]}" for name in names]
    intro = "A robot-arm controller that looks only when it needs to."
    return "\n".join(
        ["usage: surehand COMMAND [options]", "", intro, "", *lines, "", "`surehand COMMAND --help` lists its options."]
    )
