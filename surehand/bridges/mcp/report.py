"""Builds the reply to each call, as JSON and as text. The facts come from the belief, never from the simulator."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from surehand.bridges.mcp.catalog import public_name
from surehand.bridges.mcp.steering import Steering
from surehand.controller.episode import Episode
from surehand.perception.analysis.matching import Match
from surehand.skills.tool import Option

FAILED_STATUSES = ("refused", "error", "fault")


@dataclass(frozen=True)
class Reply:
    facts: dict[str, Any]
    """`status` and `message`, and whatever else is known."""
    images: dict[str, bytes] = field(default_factory=dict)
    """JPEG images, keyed by their legends."""

    @staticmethod
    def of(status: str, message: str) -> "Reply":
        return Reply({"status": status, "message": message})

    @property
    def failed(self) -> bool:
        return self.facts["status"] in FAILED_STATUSES

    def text(self) -> str:
        """Return the facts as text, because a host may show its model only the text or only the JSON."""
        lines = [f"{self.facts['status']}: {self.facts['message']}"]
        for key, value in self.facts.items():
            if isinstance(value, list) and value:
                lines += [f"{key}:", *(f"- {_words(item)}" for item in value)]
            elif key not in ("status", "message"):
                lines.append(f"{key}: {_words(value)}")
        return "\n".join(lines)


def _words(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def state(steering: Steering, may_move: bool) -> dict[str, Any]:
    """Return the facts about an open episode."""
    episode = steering.episode
    seen, ledger, thresholds, held = (
        episode.assessment,
        episode.ledger,
        episode.setup.gate.thresholds,
        episode.belief.held,
    )
    options = [option for option in steering.options() if may_move or not _moves(episode, option)]
    plan, destination = seen.plan.describe(seen.words), episode.situation.destination
    if held is not None and held.track.id != seen.plan.object:
        plan = f"set down object {held.track.id}, which the probabilities below are not about; then {plan}"
    return ({"dry_run": True} if steering.dry_run else {}) | {
        "instruction": episode.instruction,
        "steps": _steps(episode),
        "plan": plan,
        "p_int": round(seen.p_int, 3),
        "alpha": thresholds.alpha,
        "p_right": round(seen.p_right, 3),
        "alpha_final": thresholds.alpha_final,
        "factors": {name: round(value, 3) for name, value in seen.factors.items()},
        "least_sure": seen.doubt,
        "budget_left": max(0, ledger.calls_left),
        "holding": held.track.id if held else None,
        **(
            {"destination_object": _object(destination.matches[0], episode)}
            if destination and destination.target
            else {}
        ),
        "objects": [_object(match, episode) for match in episode.situation.matches],
        "options": [_option(option) for option in options],
    }


def ending(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the facts about a finished episode. A simulator adds its verdict, and no other ground truth."""
    verdict = {key: summary[key] for key in ("success", "wrong", "judged") if key in summary}
    facts = {
        "outcome": summary["outcome"],
        "outcome_message": summary["message"],
        "steps": [{key: step[key] for key in ("goal", "status", "delivered")} for step in summary["steps"]],
        "extra_calls": summary["extra_calls"],
    }
    return facts | ({"simulator": verdict} if verdict else {})


def _steps(episode: Episode) -> list[dict[str, Any]]:
    """Return each step as it was understood, and how far it has come."""
    ledger = episode.ledger
    progress = [*((step.status, step.delivered) for step in ledger.steps), ("now", ledger.delivered)]
    progress += [("left", 0)] * (len(episode.goals) - len(progress))
    return [
        {"goal": str(goal), "status": status, "delivered": delivered}
        for goal, (status, delivered) in zip(episode.goals, progress, strict=True)
    ]


def _moves(episode: Episode, option: Option) -> bool:
    registry = episode.setup.registry
    if option.tool in registry:
        return registry[option.tool].kind == "external"
    return episode.belief.held is not None  # giving up would put the held object back


def _object(match: Match, episode: Episode) -> dict[str, Any]:
    """Return the facts about one object. Each `*_fit` key says how well it fits the instruction; null is unknown."""
    cloud, held = match.track.cloud, episode.belief.held
    facts = {
        "id": match.track.id,
        "position": np.round(cloud.center.astype(float), 3).tolist(),
        "width": round(float(cloud.diameter), 3),
        "top": round(float(cloud.top), 3),
        "looks_fit": round(match.score, 2),
    }
    for name, asked, odds in (("label", match.query.label, match.label), ("weight", match.query.weight, match.weight)):
        if asked:
            facts[f"{name}_fit"] = None if odds is None else round(float(expit(odds)), 2)
    flags = {"held": held and held.track is match.track, "ruled_out": match.eliminated, "cover": match.track.hollow}
    return facts | {name: True for name, flag in flags.items() if flag}


def _option(option: Option) -> dict[str, Any]:
    facts = {"tool": public_name(option.tool), "arguments": dict(option.arguments), "purpose": option.purpose}
    if option.gain is None:
        return facts
    return facts | {"p_int_gain": round(float(option.gain), 3), "seconds": round(float(option.seconds), 1)}
