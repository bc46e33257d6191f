"""The texts that the agent reads: the server's instructions, and each tool's name, description and schema."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from surehand.bridges.mcp.schemas import decode_strings, portable
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.robot.values import Record
from surehand.skills.registry import BUILT_IN
from surehand.skills.tool import Effect, Tool

REQUEST_ID = "request_id"
MAX_TEXT_LENGTH = 500  # characters of any text from the agent


def _has_words(text: str) -> str:
    if not any(letter.isalpha() for letter in text):
        raise ValueError("must say something, in words")
    return text


Words = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_LENGTH), AfterValidator(_has_words)]


class Reasons(Record):
    """The agent's own reasons for an external call."""

    objective: Words = Field(description="What this call is for.")
    uncertainty: Words = Field(description="The open question that this call helps to answer.")
    expected_change: Words = Field(description="How you expect its result to change your decision.")
    stop_condition: Words = Field(description="What would make you stop calling, and finish or give up.")


class Task(Record):
    instruction: Words | None = Field(
        None,
        description="The user's request, as in 'put two full red cans in the bin, then the lemon in the bowl'. Keep "
        "every word that says which objects, how many and where to. Leave it out to go on with the open episode, "
        "or to take the server's own instruction.",
    )


@dataclass(frozen=True)
class Entry:
    """One tool as the server offers it."""

    name: str
    description: str
    arguments: type[Record] = Record
    moves: bool = False
    effect: Effect = "read"
    tool: Tool[Any] | None = None
    """The controller's tool behind this entry. None for the server's own tools."""

    @property
    def needs_reasons(self) -> bool:
        return self.tool is not None and self.tool.kind == "external"

    @property
    def has_id(self) -> bool:
        """Whether repeated requests are detected.

        `stop` must act every time, and `assess` must give the present state.
        """
        return self.name not in ("stop", "assess")

    def schema(self) -> dict[str, Any]:
        schema = portable(self.arguments.model_json_schema())
        schema.pop("description", None)
        extra = portable(Reasons.model_json_schema()) if self.needs_reasons else {"properties": {}, "required": []}
        schema["properties"] |= extra["properties"] | ({REQUEST_ID: _REQUEST_ID} if self.has_id else {})
        return schema | {"required": [*schema.get("required", ()), *extra["required"]]}

    def decoded(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments, with any value that a host sent as a string of JSON parsed."""
        return decode_strings(arguments, self.arguments.model_json_schema())


_REQUEST_ID = {
    "type": "string",
    "description": "Optional: a new name of your own for this request. If no result arrives, send the same request "
    "with the same name: you get the first result, and nothing moves twice.",
}
_SERVER_TOOLS = (
    Entry(
        "assess",
        "Call this first. It opens an episode for the instruction if none is open, and shows the camera's view, the "
        "uncertainty maps, the objects, the probabilities and the calls that are allowed now. It moves nothing and "
        "costs nothing. It takes no new frame in an open episode: `look` does.",
        Task,
    ),
    Entry(
        "start",
        "Take the arm to its home pose, and open an episode there. Needed only when `assess` says so.",
        Task,
        True,
        "reversible",
    ),
    Entry(
        "run",
        "Let the controller make all further calls until the episode ends, under the same budget, thresholds and "
        "approval. It opens an episode if none is open. This is the easiest way to carry out an instruction.",
        Task,
        True,
        "irreversible",
    ),
    Entry(
        "declare_absent",
        "Say that no object, or no further object, fits the present step. Refused until every place that could hide "
        "one has been cleared, so that p_right reaches alpha_final. This completes a step for all of a kind, and the "
        "order goes on. Otherwise it ends the episode as absent, and a person must arm the robot again.",
        effect="irreversible",
    ),
    Entry(
        "give_up",
        "End the episode unfinished: put back what is held, and report what is still unknown. Afterwards a person "
        "must arm the robot again.",
        moves=True,
        effect="irreversible",
    ),
    Entry(
        "stop",
        "Halt the arm now and keep the grip, also while another call is running. Nothing moves again until a person "
        "re-arms the robot. Use it for danger; to end a task, use `give_up`.",
        effect="reversible",
    ),
)
POLICY_RULE = "`pick_up` gives the policy its try. `policy` itself is allowed only as `options` propose."
_RULE_DESCRIPTIONS = {
    "Look": "Refused if it would show nothing new.",
    "MoveTo": "This is for feeling: it is refused unless `probe` passes through unseen space.",
    "PickUp": "Allowed to start the delivery once p_int reaches alpha, or to weigh or uncover as `options` propose.",
    "Place": "A delivery is refused until p_right reaches alpha_final. `free` and `back` are for an object "
    "that is not the target, as `options` propose.",
    "Push": "Allowed only as `options` propose.",
}


def catalog(setup: Setup) -> dict[str, Entry]:
    entries = {entry.name: entry for entry in _SERVER_TOOLS}
    for tool in setup.registry:
        name = public_name(tool.name)
        if name in entries or not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
            raise InputError(
                f"The tool {tool.name!r} would be {name!r} over MCP, which is taken or invalid. Give it a name "
                f"of up to 64 ASCII letters and digits, other than: {', '.join(entries)}."
            )
        if taken := sorted(tool.arguments.model_fields.keys() & {*Reasons.model_fields, REQUEST_ID}):
            raise InputError(f"The MCP server adds {', '.join(taken)} to each call. Rename that argument of {name}.")
        rule = _RULE_DESCRIPTIONS.get(tool.name, "") if isinstance(tool, type(BUILT_IN.get(tool.name))) else ""
        if tool is setup.policy:
            rule = POLICY_RULE
        if tool.effect == "irreversible" and tool.name != "Place":
            rule = "A call that cannot be undone is refused: only the delivery may be irreversible."
        external = tool.kind == "external"
        effect = "reversible" if external and tool.effect == "read" else tool.effect  # a look moves the arm too
        entries[name] = Entry(name, f"{tool.description} {rule}".strip(), tool.arguments, external, effect, tool)
    return entries


def public_name(name: str) -> str:
    """Return a tool's name over MCP, in snake case: `PickUp` becomes `pick_up`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\s+", "_", name).lower()


def instructions(
    setup: Setup, places: Collection[str], instruction: str | None, fixed: bool, connected: bool, dry_run: bool
) -> str:
    thresholds = setup.gate.thresholds
    paragraphs = [
        f"You control a {'real' if connected else 'simulated'} robot arm that sees its table. It puts described "
        "objects (the, a, a number, or all) in a place, or in, on or next to another object, or finds that they are "
        f"not there. The places are: {', '.join(places)}. Positions are in metres in the base frame: x ahead, y to "
        "the left, z up from the table.",
        "Call `assess` with the instruction, and check in `steps` that it was understood as the user meant it. "
        "Then call `run`, or choose the calls yourself, one at a time: each "
        "result lists `options`, the calls that are allowed now, with ready arguments and the controller's own choice "
        "first. A delivery is `pick_up`, then `place` at the goal. Go on until a result has an `outcome`. With each "
        "call that moves or asks, state objective, uncertainty, expected_change and stop_condition in your own words.",
        "p_int is the probability that the plan works at once; its weakest factor names what is unknown. p_right is "
        f"the probability that finishing would not be wrong. Starting the plan needs p_int >= {thresholds.alpha:g}, "
        "unless nothing more can be learnt. A delivery, or saying absent, needs p_right >= "
        f"{thresholds.alpha_final:g}. "
        "Each call that moves only to gather information uses up `budget_left`. You cannot change these limits. "
        "A refusal costs nothing, and says what would help.",
        "The instruction cannot change once the arm has moved. After `stop`, or an episode that does not end as "
        "done, only a person can arm the robot: tell the user, and do not try to do it by other means.",
    ]
    if setup.policy is not None:
        paragraphs.append(
            "A learned policy gets the first try when you call `pick_up` to start a delivery, and is stopped if it "
            "goes wrong. If the object is not held afterwards, go on from `options`: the robot's own skills take over."
        )
    if connected:
        paragraphs.append("The robot starts disarmed, and a person at its console must approve each delivery.")
    if dry_run:
        paragraphs.append("This is a dry run: calls are checked and planned, and nothing moves.")
    if instruction is not None:
        paragraphs.append(f"{'The instruction is' if fixed else 'Unless you give another, it is'}: {instruction!r}")
    return "\n\n".join(paragraphs)
