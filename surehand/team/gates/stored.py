"""Reads and writes the folder of a trained team gate."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from surehand.controller.gates.stored import CERTIFICATE, FORMAT, LEARNED, MANIFEST, POLICY, RESTORE_HINT, read_verified
from surehand.errors import InputError, describe
from surehand.files import WEIGHTS, read_versioned, write_atomically
from surehand.robot.values import Record
from surehand.team.gates.actions import TEAM_OBSERVATION, TeamAction

SHIPPED = WEIGHTS / "team" / LEARNED


class Manifest(Record):
    """The content of a team gate's `gate.json`."""

    version: int = FORMAT
    kind: Literal["team"] = "team"
    observation: tuple[str, ...] = TEAM_OBSERVATION
    actions: tuple[str, ...] = tuple(TeamAction.__members__)
    policy: str
    """The SHA-256 of the weights' file."""
    training: dict[str, Any]
    """The training settings, for information only."""


def team_gate_folder(gate: str | Path) -> Path | None:
    """Return the folder that `learned` or a path stands for, or None if `gate` names no trained gate's folder.

    The path of a folder's manifest or certificate stands for that folder.
    """
    text = str(gate).strip()
    if isinstance(gate, str) and text.lower() == LEARNED:
        return SHIPPED
    path = Path(text).expanduser()
    if path.name in (MANIFEST, CERTIFICATE) and (path.parent / POLICY).exists():
        return path.parent
    if text and path.is_dir():
        return path
    if (isinstance(gate, Path) or re.search(r"[/\\]", text)) and not text.lower().endswith(".json"):
        raise InputError(f"There is no gate at {text}. Give a folder that `surehand train` wrote, or a certificate.")
    return None


def read_weights(folder: Path) -> bytes:
    """Return the content of a folder's weights file, once it is known to be whole and meant for this team's actions."""
    if not (folder / MANIFEST).exists():
        unfinished = f"If its training was interrupted, run `surehand train --resume --out {folder}`."
        raise InputError(f"{folder} holds no gate: it lacks {MANIFEST}. {unfinished}")
    stored = read_versioned(folder / MANIFEST, "a gate's manifest", FORMAT, RESTORE_HINT)
    if "kind" not in stored:
        raise InputError(
            f"{folder} holds a gate for one arm, not for a team. Give it to a member, as Controller(robot, gate), or "
            "train a team's gate with `surehand train --tasks teams`."
        )
    try:
        manifest = Manifest(**stored)
    except ValidationError as error:
        raise InputError(f"{folder / MANIFEST} is damaged or was edited: {describe(error)}. {RESTORE_HINT}") from None
    if (manifest.observation, manifest.actions) != (TEAM_OBSERVATION, tuple(TeamAction.__members__)):
        raise InputError(f"The gate {folder} was trained on other observations or actions. Train it again.")
    return read_verified(folder / POLICY, manifest.policy)


def write_weights(folder: Path, weights: bytes, training: dict[str, Any]) -> None:
    """Write a gate's files. The manifest is written last, so its presence marks a whole gate."""
    write_atomically(folder / POLICY, weights)
    manifest = Manifest(policy=hashlib.sha256(weights).hexdigest(), training=training)
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
