"""Three worked decisions for the prompt. They show a small model when to commit, and keep its answers short."""

from typing import Any

from surehand.controller.gates.llm.replies import CALL, CONTRACT_FIELDS

COMMIT, GIVE_UP = "carry out the plan", "stop, and hand over to a person"
RELEASE = f"{COMMIT}: release the held object, which cannot be undone"


def priced(purpose: str, seconds: float, gain: float, shows_gain: bool) -> str:
    return f"{purpose} ({seconds:.1f} s{f', gain {gain:.2f}' * shows_gain})"


def examples(alpha: float, shows_p_int: bool) -> list[tuple[dict[str, Any], dict[str, str]]]:
    """Return pairs of a state and its answer. The answers lie at different places in the lists of calls."""

    def state(words: str, earlier: list[str], plan: str, p_int: float, **calls: str) -> dict[str, Any]:
        known = {"goal": f"put the {words} in the bin", "earlier_calls": earlier, "plan": f"{plan} {words}"}
        return {**known, **({"p_int": p_int} if shows_p_int else {}), "allowed_calls": calls}

    def answer(*texts: str) -> dict[str, str]:
        return dict(zip((CALL, *CONTRACT_FIELDS), texts, strict=True))

    closer = priced("see 70% of what decides the grasp", 2.5, 0.08, shows_p_int)
    search = priced("see 60% of the places that could hide the target", 2.5, 0.3, shows_p_int)
    likely, unlikely, sure = max(0.85, alpha), min(0.35, alpha / 1.5), max(0.97, alpha)
    return [
        (
            state("red can", [], "deliver object 1 as the", likely, look=closer, commit=COMMIT, give_up=GIVE_UP),
            answer("commit", "take the can", "the grip", "it is held", "can in hand"),
        ),
        (
            state("green cup", [], "say that there is no", unlikely, commit=COMMIT, give_up=GIVE_UP, look=search),
            answer("look", "find the cup", "hidden places", "a cup appears", "all places seen"),
        ),
        (
            state("blue box", ["PickUp: holding it"], "deliver object 2 as the", sure, commit=RELEASE, give_up=GIVE_UP),
            answer("commit", "deliver the box", "the landing", "it is delivered", "box in bin"),
        ),
    ]
