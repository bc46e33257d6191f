"""Finds the chosen call and its contract in a model's text."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from surehand.controller.gates.actions import Action
from surehand.controller.gates.llm.chat import BadReply, shown
from surehand.controller.results.call_reasons import Contract

CALL = "call"
CONTRACT_FIELDS = tuple(field.name for field in fields(Contract))
MAX_OBJECTS = 100  # places at which a JSON object is looked for, so that a garbled reply is quick to reject


def read_reply(text: str, calls: Mapping[str, Action]) -> tuple[Action, Contract]:
    """Return the action and the contract that `text` states, or raise `BadReply`. `calls` are the allowed ones."""
    answer = _last_answer(text)
    stated = {name: shown(value) for name in (CALL, *CONTRACT_FIELDS) if isinstance(value := answer.get(name), str)}
    if lacking := [name for name in (CALL, *CONTRACT_FIELDS) if not any(map(str.isalnum, stated.get(name, "")))]:
        raise BadReply(f"the reply states no {', '.join(lacking)}")
    if (call := stated.pop(CALL)).lower() not in calls:
        raise BadReply(f"the call {call!r:.40} is not allowed")
    return calls[call.lower()], Contract(**stated)


def _last_answer(text: str) -> dict[str, Any]:
    """Return the last JSON object that names a call. Text around it is ignored, and so are drafts in `<think>`."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    decoder, end, objects = json.JSONDecoder(strict=False), 0, []
    for brace in list(re.finditer(r'\{\s*"', text))[:MAX_OBJECTS]:
        if brace.start() >= end:
            try:
                found, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            objects.append(found)
    if not objects:
        raise BadReply("the reply holds no JSON object")
    return next((found for found in reversed(objects) if CALL in found), objects[-1])
