"""docs/api.md and docs/commands.md list what is promised for good. Add to those lists; never change an entry."""

import inspect
import re
from pathlib import Path

import pytest

import surehand as sh
from surehand.calibration.hand_eye import HandEyeFit, PosePair
from surehand.cli.main import COMMANDS, flags_of
from surehand.controller.estimator.assessment import Plan
from surehand.controller.estimator.guesses import Guess
from surehand.controller.replay import Parting, Replayed
from surehand.controller.results.steps import Step
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call
from surehand.instruction import Query, Selector
from surehand.perception.analysis.maps import Maps
from surehand.robot.cameras import FixedCamera
from surehand.robot.lens import Lens
from surehand.robot.profile import Bin, Box, Camera, Gripper, Joint, Profile
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.sim_envs.truth import Verdict
from surehand.skills.situation import PickMotion
from surehand.team.recording.member_replay import TeamParting
from surehand.team.recording.replay import TeamReplayed
from surehand.team.result import TeamResult

DOCS = Path(__file__).parent.parent / "docs"
HANDED = (
    Bin,
    Box,
    Call,
    Camera,
    FixedCamera,
    Gripper,
    Guess,
    HandEyeFit,
    Joint,
    Lens,
    Maps,
    Parting,
    PickMotion,
    Plan,
    PosePair,
    Profile,
    Query,
    Replayed,
    Selector,
    SimTeam,
    Step,
    TeamParting,
    TeamReplayed,
    TeamResult,
    Thresholds,
    Verdict,
)


def table(page, heading):
    """The cells of each row under a heading."""
    section = (DOCS / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in re.findall(r"(?m)^\|.*", section)[2:]]


def entries(cell):
    """Each name, with its arguments in brackets if it has any."""
    return re.findall(r"`(\w+)(\([^)]*\))?`", cell)


def arguments(function):
    bare = [
        parameter.replace(default=parameter.empty, annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def check_members(owner, cell):
    fields = {name for base in getattr(owner, "__mro__", ()) for name in inspect.get_annotations(base)}
    for name, listed in entries(cell):
        assert name in fields or hasattr(owner, name), name
        assert not listed or arguments(getattr(owner, name)) == listed


NAMES = table("api.md", "Names in `surehand`")


def test_the_listed_names_are_the_exported_ones():
    assert sorted(entries(row[0])[0][0] for row in NAMES) == sorted(sh.__all__) == sorted(sh._MODULE_OF)


@pytest.mark.parametrize("row", NAMES, ids=[entries(row[0])[0][0] for row in NAMES])
def test_each_has_the_listed_arguments_and_members(row):
    ((name, listed),) = entries(row[0])
    public = getattr(sh, name)
    if listed or inspect.isfunction(public):
        assert arguments(public) == listed
    check_members(public, row[1])


def test_the_objects_handed_out_have_the_listed_members():
    owners = {kind.__name__: kind for kind in HANDED} | {"SimRobot": sh.sim(), "SimTeam": sh.sim_team("team-clear")}
    for name, members, _ in table("api.md", "Objects that you are handed"):
        check_members(owners.pop(name.strip("`")), members)
    assert not owners


def test_the_listed_flags_are_the_real_ones():
    groups = table("commands.md", "Groups of flags")
    listed = {}
    for name, _, flags in table("commands.md", "Commands"):
        shared = " ".join(row[1] for row in groups if f"{row[0]}," in flags)
        listed[name.strip("`")] = sorted(re.findall(r"--[\w-]+", f"{shared} {flags}"))
    assert listed == {name: sorted(flags_of(name)) for name in COMMANDS}
