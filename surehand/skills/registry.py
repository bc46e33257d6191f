"""The tools that a controller may call. Only a registered tool can run, and only with validated arguments."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from pydantic import ValidationError

from surehand.errors import InputError, describe, pick, unknown
from surehand.goal import Goal
from surehand.plugins import resolve
from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Effect, Tool, ToolResult
from surehand.skills.tools.ask import Ask
from surehand.skills.tools.imagine import Imagine
from surehand.skills.tools.infer import Infer
from surehand.skills.tools.look import Look
from surehand.skills.tools.move_to import MoveTo
from surehand.skills.tools.pick_up import PickUp, PickUpWithoutScale
from surehand.skills.tools.place import Place, delivery, goes_in_bin
from surehand.skills.tools.policy import TryPolicy
from surehand.skills.tools.push import Push
from surehand.skills.tools.reflect import Reflect

BUILT_IN: dict[str, Tool[Any]] = {
    tool.name: tool for tool in (Look(), MoveTo(), PickUp(), Place(), Push(), Ask(), Imagine(), Infer(), Reflect())
}
DELIVERY_TOOLS = {"PickUp": "object", "Place": "where"}  # every delivery calls these tools, each with this argument
PICKING_TOOLS = (PickUp.name, TryPolicy.name)
FORCE_TOOLS = (MoveTo, Push)  # these tools make contact on purpose, and need force sensing to stop
NO_FORCE_NOTICE = (
    "This robot senses no force, so MoveTo, Push and weighing are withdrawn, and Surehand cannot stop a motion on "
    "contact: only the robot's own collision detection can."
)


class Registry:
    def __init__(
        self, tools: Iterable[Tool[Any] | str] = (), without: Iterable[str] = (), senses_force: bool = True
    ) -> None:
        """Register the built-in tools except those named in `without`, plus the user's `tools`.

        A user's tool replaces a built-in tool of the same name.
        If `senses_force` is false, the built-in tools that need force sensing are removed, even if given in `tools`.
        """
        self.senses_force = senses_force
        self._tools = dict(BUILT_IN)
        for name in [without] if isinstance(without, str) else without:
            name = pick("tool", name, [*BUILT_IN, "weighing"])
            if name in DELIVERY_TOOLS:
                raise InputError(f"{name} cannot be left out: every delivery needs it.")
            if name == "weighing":
                self._tools["PickUp"] = PickUpWithoutScale()
            self._tools.pop(name, None)
        for given in [tools] if isinstance(tools, str | Tool) else tools:
            tool = resolve("tool", given, BUILT_IN) if isinstance(given, str) else given
            tool = tool() if isinstance(tool, type) and issubclass(tool, Tool) else tool
            if not (isinstance(tool, Tool) and hasattr(tool, "name") and hasattr(tool, "description")):
                raise InputError(f"{given!r} is not a tool. Subclass surehand.Tool, with a name and a description.")
            if tool.name in DELIVERY_TOOLS and DELIVERY_TOOLS[tool.name] not in tool.arguments.model_fields:
                raise InputError(
                    f"A tool that replaces {tool.name} must take the argument {DELIVERY_TOOLS[tool.name]!r}."
                )
            self._tools[tool.name] = tool
        if not senses_force:
            self._tools = {name: tool for name, tool in self._tools.items() if not isinstance(tool, FORCE_TOOLS)}
            if type(self._tools["PickUp"]) is PickUp:
                self._tools["PickUp"] = PickUpWithoutScale()

    def pricing_questions(self, operator_cost: float) -> "Registry":
        """Return these tools, with `Ask` or its subclass adding `operator_cost` seconds to each of its options."""
        ask = self._tools.get(Ask.name)
        if not isinstance(ask, Ask) or ask.operator_cost == operator_cost:
            return self
        ask = copy.copy(ask)
        ask.operator_cost = operator_cost
        return self.adding(ask)

    def adding(self, *tools: Tool[Any]) -> "Registry":
        """Return these tools and further ones, which replace any of the same name."""
        more = copy.copy(self)
        more._tools = self._tools | {tool.name: tool for tool in tools}
        return more

    @property
    def notice(self) -> str | None:
        """A warning about the tools to show the user before a run, if any."""
        return None if self.senses_force else NO_FORCE_NOTICE

    def __iter__(self) -> Iterator[Tool[Any]]:
        return iter(self._tools.values())

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def __getitem__(self, name: str) -> Tool[Any]:
        known = {known.lower() for known in self._tools}
        if not self.senses_force and str(name).strip().lower() in {tool.name.lower() for tool in FORCE_TOOLS} - known:
            valid = ", ".join(self._tools)
            raise InputError(f"{name} is withdrawn, since this robot senses no force. Valid tools: {valid}.")
        return self._tools[pick("tool", name, self._tools)]

    def bind(self, name: str, given: Mapping[str, Any]) -> tuple[Tool[Any], Arguments]:
        """Return a tool and its validated arguments, or raise an `InputError` that lists the valid names."""
        tool = self[name]
        valid = list(tool.arguments.model_fields)
        for key in given:
            if key not in valid:
                raise unknown(f"{tool.name} argument", key, valid)
        try:
            return tool, tool.arguments(**given)
        except ValidationError as error:
            raise InputError(f"{tool.name}: {describe(error)}. Valid arguments: {', '.join(valid)}.") from None

    def why_not_deliver(self, goal: Goal) -> str | None:
        """Return why the registered `Place` cannot serve a goal's destination, or None if it can.

        A replacement knows only the bin unless the type of its argument `where` lists "goal". One that takes any text
        might treat an unknown word as the bin.
        """
        place = self._tools["Place"]
        if goes_in_bin(goal) or _lists(
            place.arguments.model_fields["where"].annotation, delivery(goal).arguments["where"]
        ):
            return None
        return (
            f"{type(place).__name__}, which replaces Place, delivers only to the bin, so it cannot put anything "
            f'{goal.destination}. Use the built-in Place, or add "goal" to the Literal of its argument `where`.'
        )

    def effect_of(self, name: str, given: Mapping[str, Any]) -> Effect:
        """Return the effect of a call. For `Place` and any replacement of it, the effect depends on the destination."""
        tool = self[name]
        if tool.name == "Place":
            return "reversible" if given.get("where") in ("free", "back") else "irreversible"
        return tool.effect

    def call(self, name: str, given: Mapping[str, Any], robot: Robot, situation: Situation) -> ToolResult:
        """Run one tool. A bad name or argument gives the status `error`, and an impossible call gives `refused`."""
        try:
            tool, arguments = self.bind(name, given)
        except InputError as error:
            return ToolResult("error", str(error))
        if (obstacle := tool.obstacle(situation, arguments)) is not None:
            return ToolResult("refused", obstacle)
        result = tool.run(robot, situation, arguments)
        if tool.name == "PickUp" and result.status == "held" and situation.held is None:
            raise InputError("PickUp returned 'held', but did not report the pick. Call situation.picked(...) first.")
        return result


def _lists(annotation: object, value: str) -> bool:
    """Whether a type names the value in a `Literal`, which may be part of a union."""
    return any(part == value or _lists(part, value) for part in get_args(annotation))
