"""The record's format: a log of JSON lines, each with a running checksum, and one NumPy file for each frame."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, TypeAdapter, ValidationError

from surehand.controller.estimator.site import Site
from surehand.controller.results.model_steps import ModelStep
from surehand.errors import InputError, describe
from surehand.files import MAX_BYTES, read_bytes
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.trajectory import Trajectory
from surehand.robot.values import IF_GIVEN
from surehand.skills.policy.layout import PolicyLayout
from surehand.skills.policy_trust import PolicyTry
from surehand.skills.tools.policy import TryPolicy

FORMAT = 1
EXTENDED_FORMAT = 2  # adds the command `capture_from` and a memory; a record with neither keeps format 1
SETTINGS_FORMAT = 3  # adds the keys in `SETTINGS`; a record with none of them keeps its lower format
TEAM_FORMAT = 4  # a team's log, and those of its members
POLICY_FORMAT = 5  # a run with a learned policy, which adds the commands `policy` and `stream`
SETTINGS = ("site", "grip_force", "operator_cost")
FOLDER, LOG = "record", "log.jsonl"
PATH_POINTS = 11  # points stored for each trajectory, which are enough to tell trajectories apart
RESTORE_HINT = "Restore the folder from a copy."
T = TypeVar("T")


class RecordedPolicy(BaseModel):
    name: str
    layout: PolicyLayout
    tries: tuple[PolicyTry, ...]
    """The trust with which the run started."""

    @staticmethod
    def of(tool: TryPolicy) -> "RecordedPolicy":
        return RecordedPolicy(name=tool.source.name, layout=tool.layout, tries=tool.trust.tries)


class Start(BaseModel):
    """The log's first line, which describes the robot and the controller's setup."""

    type: Literal["start"]
    version: int
    surehand: str
    instruction: str
    profile: dict[str, Any]
    robot: str
    senses_force: bool
    has_operator: bool
    gate: str
    gate_kind: Literal["built-in", "stored", "own"]
    alpha: float
    alpha_final: float
    budget: int
    without: list[str]
    own: dict[str, list[str]]
    """The names of the user's own tools, grounder, taught parts, segmenter and grasps. A replay never imports them."""
    model: str
    estimator: str | None
    drift: tuple[tuple[float, ...], float] | None = None
    """The weights and limit of the `Correction` that a learner of release 1 had learnt."""
    site: Site | None = IF_GIVEN
    grip_force: PositiveFloat | None = IF_GIVEN
    """`site` and `grip_force` are what the run's learner had learnt."""
    operator_cost: PositiveFloat | None = IF_GIVEN
    pretrained: bool = False
    """Whether the run began with the pretrained grounder."""
    may_switch: bool = False
    """Whether the run was allowed to switch from the embedded grounder to the pretrained grounder."""
    memory: int | None = None
    """The CRC-32 of the file that holds the memory from which the run started, if it had one."""
    arm: str | None = IF_GIVEN
    """For a member of a team, its name."""
    streams: bool | None = IF_GIVEN
    """True if the robot let a policy stream."""
    policy: RecordedPolicy | None = IF_GIVEN


class State(BaseModel):
    type: Literal["state"]
    joints: list[float]
    gripper_width: float
    force: tuple[float, float, float]
    time: float


class Request(BaseModel):
    """A command. It is logged before it is sent, so the log of a killed run shows which command was under way."""

    type: Literal["capture", "capture_from", "follow", "stream", "wait_stream", "grip", "ask", "policy", "send", "next"]
    numbers: list[float]
    camera: str | None = None
    """For `capture_from`, the fixed camera's name."""
    detail: Any = None
    """For a member of a team, the message that it `send`s, or what it awaits as its `next` event."""


class Reply(BaseModel):
    type: Literal["reply"]
    value: bool | int | None
    """What a motion returned. For `ask`, the operator's answer. For a capture, the frame's number."""
    checksum: int | None = None
    """The CRC-32 of the frame's file."""
    event: dict[str, Any] | None = None
    """For `next`, the message or the signal."""
    actions: list[list[float]] | None = None
    failure: tuple[Literal["bad_chunk", "stalled", "lost", "raised"], str] | None = None
    """For `policy`, either the chunk of `actions`, or the status and the message of its `failure`."""


class Fault(BaseModel):
    """An error that the robot raised instead of returning a reply or a state."""

    type: Literal["fault", "dry_run", "obstructed"]
    message: str


class Chosen(BaseModel):
    """A choice by the gate or by an outside caller: an action, or a tool with its arguments."""

    type: Literal["choice"]
    by_gate: bool
    instruction: str
    action: int | None = None
    tool: str | None = None
    arguments: dict[str, Any] = {}
    is_step: bool = True
    model_step: ModelStep | None = None


class Decided(BaseModel):
    """The action that a team's gate chose for a member."""

    type: Literal["decision"]
    action: int


class Called(BaseModel):
    type: Literal["call"]
    tool: str
    kind: str
    time: float
    p_int: float
    status: str
    objective: str = ""
    arguments: dict[str, Any]
    # Only the page of `replay --watch` reads the rest.
    p_right: float = 0.0
    factors: dict[str, float] = {}
    uncertainty: str = ""
    expected_change: str = ""
    stop_condition: str = ""
    message: str = ""


class Ended(BaseModel):
    type: Literal["result"]
    outcome: str
    message: str
    cut_short: bool
    """Whether an interruption or a bug ended the run. A replay cannot reproduce either."""


Entry = Start | State | Request | Reply | Fault | Chosen | Decided | Called | Ended
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


def motion_summary(trajectory: Trajectory, max_force: float) -> list[float]:
    """Summarise a motion for a `Request`: the force limit, the duration, and the joints at evenly spaced samples."""
    points = np.linspace(0, len(trajectory.times) - 1, PATH_POINTS).round().astype(int)
    return [float(max_force), trajectory.duration, *np.round(trajectory.positions[points], 5).ravel().tolist()]


def frame_path(folder: Path, number: int) -> Path:
    return folder / f"frame-{number:04d}.npz"


class Writer:
    """Appends to a record. Each line reaches the operating system before `add` returns, so a kill loses no line."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._checksum, self._frames = folder, 0, 0

    def add(self, entry: dict[str, Any]) -> None:
        text = json.dumps(entry, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        checksum = zlib.crc32(text.encode(), self._checksum)
        with (self.folder / LOG).open("ab") as file:
            file.write(f'{text[:-1]}, "crc": "{checksum:08x}"}}\n'.encode())
        self._checksum = checksum

    def add_frame(self, frame: Frame) -> None:
        buffer, self._frames = io.BytesIO(), self._frames + 1
        arrays = {"rgb": frame.rgb, "depth": frame.depth, "K": frame.K, "T": frame.T_base_camera}
        # The arm waits for this. `np.savez_compressed` would take longer than perception, mostly on the noisy colours.
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, array in (arrays | {"time": np.array(frame.time)}).items():
                np.save(saved := io.BytesIO(), array)
                method = zipfile.ZIP_DEFLATED if name == "depth" else zipfile.ZIP_STORED
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), saved.getvalue(), method, compresslevel=1)
        frame_path(self.folder, self._frames).write_bytes(buffer.getvalue())
        self.add({"type": "reply", "value": self._frames, "checksum": zlib.crc32(buffer.getvalue())})


def locate(given: Path) -> Path:
    """Return the record's folder, given the run's folder, the record's folder or the log file."""
    for folder in (given / FOLDER, given, *[given.parent] * (given.name == LOG)):
        if (folder / LOG).is_file():
            return folder
    fix = "Make one with `surehand run --out DIR`, or `Controller.run(instruction, record=DIR)`."
    raise InputError(f"{given} {f'holds no {FOLDER}/{LOG}' if given.exists() else 'does not exist'}. {fix}")


def read_log(folder: Path) -> tuple[Start, list[Entry]]:
    """Return the first entry of one arm's log, and the remaining entries."""
    start, *entries = read_entries(folder, _ENTRY)
    assert isinstance(start, Start)
    return start, entries


def first_line(folder: Path) -> dict[str, Any]:
    """Return the start line of a log whose format can be read, without checking the rest."""
    lines = read_bytes(folder / LOG).split(b"\n", 1)
    return _checked_start(folder / LOG, lines[0] if lines[1:] else b"")


def read_entries(folder: Path, kinds: TypeAdapter[T]) -> list[T]:
    """Return a log's entries. An unfinished last line, left by a kill, is ignored."""
    path, entries, checksum = folder / LOG, [], 0
    lines = read_bytes(path).replace(b"\r\n", b"\n").split(b"\n")[:-1]
    _checked_start(path, lines[0] if lines else b"")
    for number, line in enumerate(lines, 1):
        text, _, stored = line.rpartition(b', "crc": "')
        checksum = zlib.crc32(text + b"}", checksum)
        if stored != b'%08x"}' % checksum:
            raise InputError(
                f"{path} is damaged at line {number}: it was changed, or a line before it is missing. {RESTORE_HINT} "
                f"Or delete the lines from {number} on, to replay what came before."
            )
        try:
            entries.append(kinds.validate_python(json.loads(line)))
        except (ValueError, RecursionError) as error:
            problem = describe(error) if isinstance(error, ValidationError) else "it is not JSON"
            raise InputError(f"{path} is damaged at line {number}: {problem}. {RESTORE_HINT}") from None
    return entries


def read_frame(folder: Path, reply: Reply) -> Frame:
    path = frame_path(folder, int(reply.value or 0))
    if not path.is_file():
        raise InputError(f"The record lacks the frame {path}. {RESTORE_HINT}")
    content = read_bytes(path)
    try:
        if zlib.crc32(content) != reply.checksum:
            raise ValueError("its checksum is not the one in the log")
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > MAX_BYTES:
                raise ValueError("it is larger than any camera frame")
            arrays: list[Array] = [file[name] for name in ("rgb", "depth", "K", "T")]
            return Frame(arrays[0], arrays[1], arrays[2], arrays[3], float(file["time"]))
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"The frame {path} is damaged: {str(error).rstrip('.')}. {RESTORE_HINT}") from None


def _checked_start(path: Path, line: bytes) -> dict[str, Any]:
    try:
        first = json.loads(line)
    except (ValueError, RecursionError):
        first = None
    if not isinstance(first, dict) or first.get("type") != "start":
        raise InputError(
            f"{path} does not begin as a record does: it is empty, damaged or something else. {RESTORE_HINT}"
        )
    if first.get("version") != format_of(first):
        raise InputError(
            f"{path} has format {first.get('version')!r}, and this Surehand reads such a run in format "
            f"{format_of(first)}. Use the Surehand that wrote it."
        )
    return first


def format_of(first: Mapping[str, Any]) -> int:
    """Return the lowest format that holds a record with this first line. A run starts with every camera."""
    if "arms" in first or "arm" in first:
        return TEAM_FORMAT
    if first.get("policy") is not None:
        return POLICY_FORMAT
    if any(first.get(key) is not None for key in SETTINGS):
        return SETTINGS_FORMAT
    profile = first.get("profile")
    extended = first.get("memory") is not None or (isinstance(profile, dict) and "cameras" in profile)
    return EXTENDED_FORMAT if extended else FORMAT
