"""Writes the `report.html` of a team's run, which shows who knew what and when."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from surehand.evaluation import pictures, run_report
from surehand.evaluation.pages import embedded_film, write_page
from surehand.evaluation.top_view import TopView
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.team.events import Returned, Sent, TeamEvent
from surehand.team.mail.messages import Request
from surehand.team.result import TeamResult
from surehand.team.space.table import Table

MAX_TICKS = 12  # on the axis of time
LABEL_GAP = 0.035  # the share of the axis within which messages share a label


def traffic_of(result: TeamResult) -> str:
    return f"Messages: {result.messages} ({result.bytes} bytes). Delegations: {result.delegations}."


def write_report(
    folder: Path, simulation: SimTeam | None, table: Table, result: TeamResult, summary: dict[str, Any], since: float
) -> None:
    """`since` is the simulation's clock at the start of the run, before any arm went home."""
    history = result.history
    calls = [event for event in history if isinstance(event, Returned)]
    messages = [event for event in history if isinstance(event, Sent)]
    began, steps = {event.call: event.began for event in calls}, {}
    for arm, own in result.members.items():
        steps[arm] = run_report.steps_of(own, result if arm == table.first.name else None)
        for step in steps[arm]:
            step["time"] = began.get(step["call"], result.duration)
    arrivals = [time for event in messages for time in event.exchange.arrivals[:1]]
    end = max(1.0, result.duration, *arrivals)
    film = simulation and pictures.film(simulation, _captions(calls, result), since=since)
    write_page(
        folder,
        "team.html",
        result=result,
        summary=summary,
        verdict=run_report.verdict_of(summary),
        guesses=run_report.guesses_of(result),
        film=film and embedded_film(*film),
        top=TopView(table),
        arms=list(table.seats),
        calls=calls,
        messages=messages,
        rows=_as_begun(history),
        numbers={call: number for own in result.members.values() for number, call in enumerate(own, 1)},
        moves=list({(c.origin, c.number): c for event in messages for c in event.exchange.message.changes}.values()),
        end=end,
        ticks=_ticks(end),
        labels=_labels(messages, end),
        steps=steps,
    )


def _as_begun(history: Sequence[TeamEvent]) -> list[TeamEvent]:
    """Return the events in the order of their beginnings. A call to a peer comes just before its request."""

    def place(index: int) -> tuple[float, float]:
        if isinstance(event := history[index], Sent):
            return event.time, index
        if event.call.phase != "peer":
            return event.began, index
        requests = (
            number
            for number, each in reversed(list(enumerate(history[:index])))
            if isinstance(each, Sent) and isinstance(each.exchange.message, Request) and not each.again
        )
        return event.began, next(requests, index) - 0.5

    return [history[index] for index in sorted(range(len(history)), key=place)]


def _captions(calls: Sequence[Returned], result: TeamResult) -> list[tuple[float, str]]:
    """Return, for each time at which a call begins or ends, what all arms are doing from then on."""
    times = sorted({time for event in calls for time in (event.began, event.time)})
    doing = ([f"{each.arm}: {each.call.tool}" for each in calls if each.began <= time < each.time] for time in times)
    captions = [(time, "   ".join(sorted(each))) for time, each in zip(times, doing, strict=True)]
    return [*captions, (result.duration, result.outcome)]


def _ticks(end: float) -> list[int]:
    steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return list(range(0, math.floor(end) + 1, next(step for step in steps if end / step <= MAX_TICKS)))


def _labels(messages: Sequence[Sent], end: float) -> list[tuple[float, int, int]]:
    """Return the time, and the first and last number, of each group of messages that are too close to label apart."""
    groups: list[tuple[float, int, int]] = []
    for number, event in enumerate(messages, 1):
        if groups and event.time - groups[-1][0] < LABEL_GAP * end:
            groups[-1] = (*groups[-1][:2], number)
        else:
            groups.append((event.time, number, number))
    return groups
