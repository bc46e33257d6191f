"""Words an arm's `Thought` as HTML. The template escapes all text, and none goes through viser's markdown."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from surehand.watch.belief_drawing import MAP_COLORS, MIN_SHOWN, PLAN_COLOR
from surehand.watch.feed import Thought

CANDIDATES_SHOWN = 5
MAP_MEANINGS = {
    "occlusion": "could hide the target",
    "identity": "may be the target",
    "depth": "unreliable depth",
    "grasp": "no sure grasp",
}
_ENVIRONMENT = Environment(loader=PackageLoader("surehand.watch", "."), autoescape=True, undefined=StrictUndefined)
_TEMPLATE = _ENVIRONMENT.get_template("panel.html")


def heading(instruction: str, status: str, alarm: str) -> str:
    return _macro("heading", instruction, status, alarm)


def question(text: str) -> str:
    return _macro("question", text)


def legend() -> str:
    entries = [(MAP_COLORS[name], meaning) for name, meaning in MAP_MEANINGS.items()]
    return _macro("legend", [*entries, (PLAN_COLOR, "planned view or grasp")])


def reasons(name: str, thought: Thought) -> str:
    """`name` is that of an arm in a team, whose section is kept short, or else empty."""
    ranked = sorted([*thought.chances.items(), *thought.elsewhere.items()], key=lambda pair: -pair[1])
    return _macro("reasons", name, thought, [pair for pair in ranked[:CANDIDATES_SHOWN] if pair[1] > MIN_SHOWN])


def _macro(name: str, *arguments: object) -> str:
    return str(getattr(_TEMPLATE.module, name)(*arguments))
