"""Users' gates with state, their replacements of PickUp and Place, and their irreversible tools."""

import json
import sys

import pytest
from folders import EXAMPLES
from helpers import HIDDEN, PLAIN, played, started, tools

import surehand as sh
from surehand.cli.main import main

sys.path.append(str(EXAMPLES))
from own_pick_and_place import DropIntoBin, GentlePickUp


class LooksOnce:
    """Looks at its first step, and gives up at the second."""

    def __init__(self):
        self.steps = 0

    def __call__(self, observation, mask):
        self.steps += 1
        return sh.Action.LOOK if self.steps == 1 else sh.Action.GIVE_UP


class Resets(LooksOnce):
    def reset(self):
        self.steps = 0


class NeedsArguments(LooksOnce):
    def __init__(self, limit):
        super().__init__()


instance, resetting = LooksOnce(), Resets()


@pytest.mark.parametrize("gate", [LooksOnce, Resets(), f"{__name__}:instance"], ids=["class", "reset", "named"])
def test_a_gate_starts_each_episode_with_no_state(gate):
    controller = sh.Controller(sh.sim(HIDDEN), gate)
    assert [tools(controller.run(HIDDEN.instruction)) for _ in range(2)] == [["Look"], ["Look"]]


@pytest.mark.usefixtures("no_charts")
def test_state_does_not_leak_between_the_episodes_of_an_eval(tmp_path):
    gates = ",".join(f"{__name__}:{name}" for name in ("LooksOnce", "instance", "resetting"))
    flags = f"eval --tasks helpers:hidden --gates {gates} --seeds 0:2 --workers 1 --out {tmp_path}"
    assert main(flags.split()) == 0
    rows = [json.loads(line) for line in (tmp_path / "episodes.jsonl").read_text().splitlines()]
    assert [row["tools"] for row in rows] == [["Look"]] * 6


def test_a_program_can_still_read_the_object_that_it_passed():
    played(HIDDEN, gate=(gate := LooksOnce()))
    assert gate.steps == 2


def test_a_gate_is_asked_once_a_step_and_a_fork_keeps_its_own_state():
    _, episode = started(HIDDEN, gate=LooksOnce)
    fork = episode.fork()
    assert episode.gate_choice() == episode.gate_choice() == sh.Action.LOOK
    episode.advance()
    assert (episode.gate_choice(), episode.fork().gate_choice()) == (sh.Action.GIVE_UP, sh.Action.GIVE_UP)
    assert fork.gate_choice() == sh.Action.LOOK and not fork.ledger.calls


@pytest.mark.parametrize(("gate", "fix"), [(NeedsArguments, "needs arguments"), (dict, "__call__")])
def test_a_class_that_cannot_be_a_gate_is_refused_before_anything_moves(gate, fix):
    with pytest.raises(sh.InputError, match=fix):
        sh.Controller(sh.sim(PLAIN), gate)


@pytest.mark.parametrize("own", [[GentlePickUp], [DropIntoBin], [GentlePickUp, DropIntoBin]], ids=len)
def test_own_tools_pick_and_place_in_each_step(own):
    robot = sh.sim(PLAIN)
    result = sh.Controller(robot, tools=own).run("put the red can in the bin, then the green box")
    assert (result.outcome, tools(result).count("PickUp")) == ("done", 2)
    assert sorted(sh.score(robot, result).delivered) == ["other", "target"]


def test_the_built_in_place_puts_back_what_an_own_tool_picked():
    robot, episode = started(PLAIN, tools=[GentlePickUp])
    episode.step(sh.Action.COMMIT)
    episode.step(sh.Action.GIVE_UP)
    assert [call.result.status for call in episode.result.calls] == ["held", "placed"]
    assert robot.state().gripper_width > 0.05


def test_a_pick_that_is_not_reported_names_the_method_to_call():
    class Silent(GentlePickUp):
        def run(self, robot, situation, arguments):
            return sh.ToolResult("held")

    with pytest.raises(sh.InputError, match=r"situation\.picked"):
        played(PLAIN, tools=[Silent])


class Stamp(sh.Tool):
    name, description, effect = "Stamp", "Mark the target for good.", "irreversible"

    def options(self, situation):
        if "stamped" not in self.log:
            yield sh.Option(self.name, {}, 0.1, "mark the target", gain=0.5)

    def run(self, robot, situation, arguments):
        self.log.append("stamped")
        return sh.ToolResult("stamped")


def test_an_irreversible_tool_runs_only_at_alpha_final():
    stamp = Stamp()
    stamp.log = []
    _, episode = started(HIDDEN, tools=[stamp])
    assert episode.assessment.p_right < 0.9 and not episode.decision().mask[sh.Action.OWN_TOOL]
    assert "below alpha_final" in episode.call("Stamp", {}).message and not stamp.log
    while not episode.decision().mask[sh.Action.OWN_TOOL]:
        episode.step(sh.Action.LOOK)
    sure = episode.assessment.p_right
    episode.step(sh.Action.OWN_TOOL)
    episode.step(sh.Action.GIVE_UP)
    assert stamp.log == ["stamped"] and episode.result.p_final == sure >= 0.9
