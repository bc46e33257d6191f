"""What the first arm tells people about its peers: why it calls on one, what came of it, and why it hands over."""

from collections.abc import Sequence
from dataclasses import replace

from surehand.controller.results.call_reasons import Contract
from surehand.skills.tool import ToolResult
from surehand.team.mail.messages import Knowledge, Order, Report
from surehand.team.members.offers import Offer
from surehand.team.members.picture import Picture

_DOING = {"look": "looking", "weigh": "weighing", "bring": "bringing an object", "finish": "delivering"}


def contract_for(offer: Offer, picture: Picture, own: Contract) -> Contract:
    """Return the contract of a call to a peer. `own` is the one that the arm would state for a call of its own."""
    name, now, words = offer.colleague.name, picture.p_int, picture.situation.query
    stop = f"{name} reports, declines or does not answer in time"
    if offer.job == "finish":
        stop += f"; it releases an object only at p_right >= {offer.terms['alpha_final']:.2f}"
    if offer.terms.get("alongside"):
        return Contract(own.objective, "one arm would take longer than two", "the order ends sooner", stop)
    after = min(1.0, now + (offer.option.gain or 0.0))
    return replace(
        own,
        uncertainty=own.uncertainty if picture.share == 1 else f"the {words} may be where only another arm can see",
        expected_change=f"p_int from {now:.2f} to about {after:.2f}, for {offer.option.seconds:.1f} s",
        stop_condition=stop,
    )


def result_of(name: str, report: Report | None) -> ToolResult:
    if report is None:
        return ToolResult("silent", f"{name} did not answer in time")
    if report.status == "knows" and report.knowledge is not None:
        return ToolResult("answered", f"{name} {gist(report.knowledge)}", {"p_int": report.knowledge.p_int})
    said = "declines" if report.status == "declined" else "reports"
    return ToolResult(report.status, f"{name} {said}: {report.note}", {"delivered": report.delivered})


def gist(knowledge: Knowledge) -> str:
    """Return what an arm knows, as a phrase that follows its name."""
    count, p_int = len(knowledge.candidates), f"p_int {knowledge.p_int:.2f}"
    if not count:
        return f"sees none, and rules it out with probability {knowledge.p_absent:.2f}"
    best = knowledge.candidates[0].spot
    return f"sees one at {best} ({p_int})" if count == 1 else f"sees {count}, the likeliest at {best} ({p_int})"


def unsettled(order: Order, report: Report | None) -> str:
    name = order.recipient.capitalize()
    cause = "went silent" if report is None else f"had to stop ({report.note.rstrip('.')})"
    return f"{name} {cause} while {_DOING[order.job]}. Check what it holds and what it has moved."


def dropped(name: str) -> str:
    return f"{name.capitalize()} dropped an object, which has not been found again. Look for it around the table."


def gave_up(picture: Picture, own: str, unsettled: Sequence[str], lacks_weight: bool) -> str:
    """Return the message with which the team hands over. `own` is what the first arm would say alone."""
    if unsettled:
        return " ".join(unsettled)
    words = picture.situation.query
    if lacks_weight:
        own = f"Still unknown: which object is the {words}; this arm cannot weigh, and no other has."
    elif picture.p_elsewhere_wins:
        own = f"Still unknown: which object is the {words}; this arm cannot compare those outside its workspace."
    elif picture.share < 1 and picture.assessment.plan.kind == "absent":
        own = f"Still unknown: whether the {words} is where only another arm can see; this arm finds none."
    elif picture.share < 1:
        own = f"Still unknown: which object is the {words}; another arm sees a second one that fits."
    for each in picture.colleagues:
        if each.last_report is not None and each.last_report.status in ("failed", "declined"):
            own += f" {result_of(each.name, each.last_report).message.capitalize().rstrip('.')}."
        elif each.silent:
            own += f" {each.name.capitalize()} did not answer in time."
        elif candidates := picture.offered(each):
            own += f" {each.name.capitalize()} sees a candidate at {candidates[0].spot}."
    return own
