"""Gates choose an episode's next action: carry out the plan, find out more, or give up.

All gates share the same perception, tools and retries, so a comparison of two gates measures only their choices.
"""

import re
from collections.abc import Callable
from pathlib import Path

from surehand.controller.gates import always, fixed, info_gain, lazy, scripted, threshold
from surehand.controller.gates.base import Gate, Policy
from surehand.controller.gates.llm import llm_gate
from surehand.controller.gates.llm.settings import names_llm
from surehand.controller.gates.named import under_certificate
from surehand.controller.gates.own import rule_maker
from surehand.controller.gates.stored import LEARNED, StoredGate, open_gate, shipped_gate
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError, pick
from surehand.plugins import resolve

RULES: dict[str, Callable[..., Gate]] = {
    "threshold": threshold.threshold,
    "never": lambda name, thresholds: fixed.fixed(name, 0),
    "always": always.always,
    "fixed-K": lambda name, thresholds: fixed.fixed(name, fixed.TUNED_K),
    "scripted": scripted.scripted,
    "lazy": lazy.lazy,
    "info-gain": info_gain.info_gain,
}
GATES = (*RULES, LEARNED)
# The settings that may follow a gate's name, as in `threshold@0.6/0.9`.
SETTINGS = {
    "threshold": "ALPHA/ALPHA_FINAL",
    "scripted": "ELEVATION/LOOKS",
    "lazy": "LOOKS",
    "info-gain": "VIEWS/VOXELS",
}
NUMBER_PATTERN = r"(\d+\.?\d*|\.\d+)"


def make_gate(
    gate: str | Path | Policy | StoredGate, alpha: float | None = None, alpha_final: float | None = None
) -> Gate:
    """Return the gate for a built-in name, `llm:URL`, a stored gate's path, or a policy (itself, or `module:name`)."""
    if isinstance(gate := load_if_stored(gate), StoredGate):
        refuse_to_certify(gate.rule)
        if gate.rule is not None:
            certified = gate.thresholds.but(alpha, alpha_final)
            return under_certificate(make_gate(gate.rule), gate.name, certified, gate.certificate)
        return gate.gate(alpha, alpha_final)
    thresholds = Thresholds().but(alpha, alpha_final)
    if names_llm(gate):
        return llm_gate(str(gate).strip(), thresholds)
    if isinstance(gate, str) and ":" not in gate:
        return _built_in(gate.strip(), thresholds)
    policy = resolve("gate", gate, dict.fromkeys(GATES)) if isinstance(gate, str) else gate
    if not callable(policy):
        raise InputError(f"A gate is policy(observation, mask) -> int, or one of: {', '.join(GATES)}. Got {gate!r}.")
    name = gate if isinstance(gate, str) else getattr(gate, "__name__", type(gate).__name__)
    return Gate(name, rule_maker(policy, name, named=isinstance(gate, str)), thresholds)


def load_if_stored(gate: str | Path | Policy | StoredGate) -> str | Policy | StoredGate:
    """Load the stored gate that `gate` names, which is `learned` or a path. Return any other value unchanged.

    A built-in name takes precedence over a folder of the same name.
    """
    if not isinstance(gate, str | Path):
        return gate
    text = str(gate).strip()
    if names_llm(gate):
        return text
    if isinstance(gate, str) and text.lower() == LEARNED:
        return shipped_gate()
    if isinstance(gate, str) and re.fullmatch(rf"({'|'.join(GATES)}|fixed-\d+)(@.*)?", text, re.IGNORECASE):
        return gate
    path = Path(text).expanduser()
    if text.lower().endswith(".json") or (text and path.is_dir()):
        return open_gate(path, text)
    if isinstance(gate, Path) or (re.search(r"[/\\]", text) and "@" not in text and ":" not in text[2:]):
        raise InputError(f"There is no gate at {text}. Give a folder that `surehand train` wrote, or a certificate.")
    return gate


def refuse_to_certify(gate: str | None) -> None:
    """Raise `InputError` if `gate` is a language model. So no certificate can make a run contact a server, either."""
    if names_llm(gate):
        raise InputError(
            "A gate llm:URL cannot be certified, since the model behind a URL can change unseen. Measure it with "
            "`surehand eval --gates llm:URL`."
        )


def _built_in(text: str, thresholds: Thresholds) -> Gate:
    if count := re.fullmatch(r"fixed-(\d{1,3})", text, re.IGNORECASE):
        return fixed.fixed(f"fixed-{int(count[1])}", int(count[1]))
    word, at, settings = text.partition("@")
    if word.lower() == "llm":
        raise InputError("The gate llm needs its server's URL, as in llm:http://127.0.0.1:8080.")
    name = pick("gate", word, GATES)
    if not at:
        return RULES[name](name, thresholds)
    if name not in SETTINGS or not re.fullmatch(f"{NUMBER_PATTERN}(/{NUMBER_PATTERN})?", settings):
        forms = ", ".join(f"{gate}@{form}" for gate, form in SETTINGS.items())
        raise InputError(f"Cannot read the gate {text!r}. Settings are numbers, in these forms: {forms}; or fixed-2.")
    return RULES[name](f"{name}@{settings}", thresholds, *map(float, settings.split("/")))
