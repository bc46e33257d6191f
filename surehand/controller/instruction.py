"""Reads an instruction as a person types it."""

import re

from surehand.errors import InputError

_VERB = r"(?:put|place|move|drop|pick up|pick|fetch|get|take|grab|bring)(?: me)?"
_BIN = r"(?:(?:up )?and (?:put|place|drop) it )?(?:in|into|to|inside) (?:the )?bin"
_SENTENCE = re.compile(rf"(?:please )?(?:{_VERB} )?(?:(?:the|a|an) )?(?P<words>.+?)(?: {_BIN}| up)?(?: please)?")
_ELSEWHERE = re.compile(r"\b(?:in|into|on|onto|to|under|beside|behind)\b")


def target_words(instruction: str) -> str:
    """The words that name the object: "red can" for "Put the red can in the bin."."""
    if not isinstance(instruction, str):
        raise InputError(f"An instruction is text, such as 'put the red can in the bin'; got {instruction!r}.")
    found = _SENTENCE.fullmatch(" ".join(re.sub(r"[.,!?;\"]", " ", instruction).lower().split()))
    if found is None:
        raise InputError("The instruction is empty. Say something like 'put the red can in the bin'.")
    if _ELSEWHERE.search(found["words"]):
        raise InputError(
            f"Cannot follow {instruction!r}: it must name one object, and the only destination is the bin. "
            "Say something like 'put the red can in the bin'."
        )
    return found["words"]
