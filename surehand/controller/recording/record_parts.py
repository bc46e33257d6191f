"""Saves and restores the robot's profile and the controller's setup in a record. A record holds data, never code."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

from pydantic import ValidationError

from surehand.controller.gates import make_gate
from surehand.controller.gates.base import Gate
from surehand.controller.gates.stored import CERTIFICATE, StoredGate, open_gate
from surehand.controller.recording.record_file import FORMAT, RESTORE_HINT, RecordedPolicy, Start
from surehand.controller.setup import Setup
from surehand.errors import InputError, describe
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.perception.grounding.loading import is_pretrained
from surehand.perception.grounding.taught import TaughtGrounder
from surehand.robot.profile import Profile
from surehand.robot.protocol import Robot
from surehand.robot.urdf import MESHES, source_tree
from surehand.skills.registry import BUILT_IN
from surehand.skills.tools.pick_up import PickUpWithoutScale
from surehand.version import __version__

URDF, GATE = "robot/robot.urdf", "gate"
# A dotted package name is not matched, because looking the package up would import its parent.
_SHIPPED_URDF = re.compile(r"package://\w+/.+")
_BUILT_IN_GATE = re.compile(r"[\w-]+(@[\d./]+)?")


def pack(folder: Path, robot: Robot, instruction: str, setup: Setup, given_gate: object) -> dict[str, Any]:
    """Copy the files that the run depends on into the record, and return the log's first line."""
    gate, registry, policy = setup.gate, setup.registry, setup.policy
    if isinstance(given_gate, StoredGate):
        _pack_gate(folder / GATE, given_gate)
    built_in = isinstance(given_gate, str) and ":" not in given_gate
    usual = {*map(type, BUILT_IN.values()), PickUpWithoutScale}
    taught = setup.grounder if isinstance(setup.grounder, TaughtGrounder) else None
    base = setup.grounder if taught is None else taught.base
    grounder = None if base is embedded_grounder() or is_pretrained(base) else base
    parts = {"grounder": grounder, "segmenter": setup.segmenter, "grasps": setup.grasps}
    own = {"tools": [_name(tool) for tool in registry if type(tool) not in usual and tool is not policy]}
    own |= {key: [_name(part)] for key, part in parts.items() if part is not None}
    own["taught"] = [] if taught is None else sorted({part.name for part in taught.parts})
    return Start(
        type="start",
        version=FORMAT,
        surehand=__version__,
        instruction=instruction,
        profile=_pack_profile(folder, robot.profile),
        robot=str(getattr(robot, "identity", "a robot with no identity")),
        senses_force=registry.senses_force,
        has_operator=(setup.operator or getattr(robot, "operator", None)) is not None,
        gate=gate.name,
        gate_kind="stored" if isinstance(given_gate, StoredGate) else "built-in" if built_in else "own",
        alpha=gate.thresholds.alpha,
        alpha_final=gate.thresholds.alpha_final,
        budget=setup.budget,
        without=[name for name in BUILT_IN if name not in registry]
        + ["weighing"] * (type(registry["PickUp"]) is PickUpWithoutScale),
        own={key: names for key, names in own.items() if names},
        model=setup.model.digest,
        estimator=estimator_of(gate),
        site=setup.model.site,
        grip_force=setup.grip_force,
        operator_cost=setup.operator_cost or None,
        pretrained=is_pretrained(base),
        may_switch=setup.may_switch,
        policy=None if policy is None else RecordedPolicy.of(policy),
    ).model_dump()


def estimator_of(gate: Gate) -> str | None:
    """Return the SHA-256 of the gate's own estimator, or None if the gate uses the shipped estimator."""
    return None if gate.estimator is None else hashlib.sha256(gate.estimator).hexdigest()


def unpack_profile(folder: Path, start: Start) -> Profile:
    urdf = str(start.profile.get("urdf"))
    if urdf != URDF and not _SHIPPED_URDF.fullmatch(urdf):
        raise InputError(
            f"The record in {folder} names the URDF {urdf!r}, which is neither shipped nor in the record. "
            f"{RESTORE_HINT}"
        )
    try:
        return Profile.model_validate(
            start.profile | ({"urdf": str((folder / URDF).resolve())} if urdf == URDF else {})
        )
    except ValidationError as error:
        raise InputError(
            f"The profile in the record in {folder} is damaged: {describe(error)}. {RESTORE_HINT}"
        ) from None


def unpack_gate(folder: Path, start: Start) -> Gate | None:
    """Return the recorded gate, or None if the gate was the user's own code."""
    if start.gate_kind == "stored":
        alone = [path.name for path in (folder / GATE).glob("*")] == [CERTIFICATE]
        stored = open_gate(folder / GATE / CERTIFICATE if alone else folder / GATE, start.gate)
        return make_gate(stored) if stored.rule is None or _BUILT_IN_GATE.fullmatch(stored.rule) else None
    if start.gate_kind == "built-in" and not _BUILT_IN_GATE.fullmatch(start.gate):
        raise InputError(
            f"The record in {folder} calls {start.gate!r} a built-in gate, which it is not. {RESTORE_HINT}"
        )
    return make_gate(start.gate) if start.gate_kind == "built-in" else None


def _pack_gate(folder: Path, gate: StoredGate) -> None:
    folder.mkdir()
    if gate.policy is not None:
        gate.save(folder, {})
    if gate.certificate is not None:
        gate.certificate.save(folder / CERTIFICATE)


def _pack_profile(folder: Path, profile: Profile) -> dict[str, Any]:
    """Return the profile as JSON data, and copy a user's URDF and meshes into the record.

    The `[ros]` and `[remote]` tables are left out: addresses do not affect decisions, and records are shared.
    """
    dump = profile.model_dump(mode="json", exclude={"ros", "remote"})
    if _SHIPPED_URDF.fullmatch(profile.urdf):
        return dump
    (home := (folder / URDF).parent).mkdir()
    robot, copies = source_tree(profile), dict[Path, str]()
    for mesh in robot.findall(f"link/{MESHES}"):
        source = Path(mesh.attrib["filename"])
        mesh.set("filename", copies.setdefault(source, f"{len(copies)}-{source.name}"))
    for source, name in copies.items():
        shutil.copyfile(source, home / name)
    (folder / URDF).write_bytes(tostring(robot))
    return dump | {"urdf": URDF}


def _name(part: object) -> str:
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"
