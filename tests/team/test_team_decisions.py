"""What a team decides, on small tables that are not those of the built-in tasks."""

from types import SimpleNamespace

import numpy as np
import pytest
from team_tables import ACROSS, can, jobs, panda, table

import surehand as sh
from surehand.perception.belief.belief import Belief
from surehand.team.mail.messages import Area, Candidate, Change, Order, Reading, Report, Spot
from surehand.team.members.colleague import Colleague
from surehand.team.members.desk import Desk
from surehand.team.members.hearsay import Hearsay
from surehand.team.members.knowledge import spot_of
from surehand.team.members.trust import Trust
from surehand.team.space.surroundings import Surroundings
from surehand.team.space.table import Table

ORDER = "put the red can in the bin"


def play(robots, *gate):
    result = sh.Team(robots, *gate).run(robots.scene.instruction)
    return result, sh.score(robots, result)


def test_an_arm_that_needs_nobody_sends_nothing():
    result, verdict = play(table(ORDER, can("a", 0.55, 0.0), bins=(True, True)))
    assert verdict.success and (result.messages, result.bytes, result.delegations) == (0, 0, 0)


def test_a_peer_brings_what_only_it_reaches_and_each_call_to_it_states_its_contract():
    result, verdict = play(table(ORDER, can("a", 0.85, 0.1)))
    assert verdict.success and jobs(result) == ["bring"]
    to_peer = [call for call in result.calls if call.tool in ("Consult", "Delegate")]
    assert [call.tool for call in to_peer] == ["Consult", "Delegate"]
    assert all(all(vars(call.contract).values()) and call.p_int < 0.6 for call in to_peer)


def test_the_first_arm_passes_an_object_on_to_the_only_arm_with_a_bin():
    result, verdict = play(table(ORDER, can("a", 0.38, 0.1), bins=(False, True)))
    assert verdict.success and jobs(result) == ["finish"] and result.steps[0].delivered == 1


def test_absent_is_claimed_only_after_the_peer_has_cleared_its_own_part():
    objects = can("a", 0.6, 0.1, "blue"), can("b", 0.84, 0.0, "green")
    alone, _ = play(table(ORDER, *objects), "solo")
    assert alone.outcome == "gave_up" and "only another arm can see" in alone.message
    together, verdict = play(table(ORDER, *objects))
    assert together.outcome == "absent" and verdict.success and together.messages == 2


def test_a_superlative_is_handed_over_when_a_rival_stands_beyond_the_first_arm():
    taller = sh.SceneObject(name="b", kind="can", color="red", position=(0.85, 0.0), size=(0.045, 0.045, 0.11))
    result, verdict = play(table("put the tallest can in the bin", can("a", 0.4, 0.1), taller))
    assert result.outcome == "gave_up" and not verdict.wrong and "Arm 2 sees a candidate" in result.message


def test_a_weight_read_by_the_peer_keeps_the_peer_as_its_origin():
    twins = can("full", 0.6, 0.1, mass=0.14), can("empty", 0.6, -0.1, mass=0.015)
    result, verdict = play(table("put the full red can in the bin", *twins, senses_force=(False, True)))
    assert verdict.success and jobs(result) == ["weigh"]
    reports = [each.message for each in result.exchanges if isinstance(each.message, Report)]
    readings = [each.readings["weight"] for each in reports[-1].knowledge.candidates if each.readings]
    assert readings and {each.origin for each in readings} == {"arm 2"}


def test_an_echo_adds_nothing_and_a_repetition_counts_once():
    robots = table(ORDER, can("a", 0.6, 0.1))
    layout = Table([robot.profile for robot in robots])
    belief = Belief(robots[0].profile)
    belief.saw(sh.Controller(robots[0]).assess(robots[0].capture(), ORDER).view)
    hearsay = Hearsay(layout, layout.first, belief, Surroundings(layout, layout.first, belief))
    (track,) = belief.tracks.values()

    def told_by(origin):
        readings = {"weight": Reading(odds=2.0, origin=origin)}
        hearsay.note_readings([Candidate(spot=spot_of(layout.first, track.cloud), score=1, fit=1, readings=readings)])
        return hearsay.brief(layout.whole, layout.whole).told

    assert told_by("arm 1") == {}
    assert told_by("arm 2") == told_by("arm 2") == {track.id: {"weight": 2.0}}


def test_a_peer_that_is_sure_and_wrong_delivers_nothing_and_loses_trust():
    def calls_everything_red(frame, masks, words):
        return np.full(len(masks), 0.001 if "cover" in words else 0.999)

    robots = table(ORDER, can("a", 0.6, 0.1, "blue"), bins=(True, True))
    team = sh.Team([robots[0], sh.Controller(robots[1], grounder=calls_everything_red)])
    results = [team.run(ORDER) for _ in range(3)]
    assert not any("finish" in jobs(each) or each.outcome == "done" for each in results)
    assert results[0].trust["arm 2"] > results[1].trust["arm 2"] > team.trust["arm 2"] < 0.85


def test_trust_forgives_what_the_stated_probabilities_admit_and_can_be_earned_back():
    honest, boastful = Trust(), Trust()
    for came_true in [True, True, True, False] * 10:
        honest.record(0.75, came_true)
        boastful.record(0.99, came_true)
    assert honest.value == 1 and boastful.value < 0.9
    for _ in range(40):
        boastful.record(0.99, True)
    assert boastful.value == 1


def test_an_area_survives_its_encoding():
    mask = np.random.default_rng(0).random((37, 51)) < 0.3
    assert np.array_equal(Area.model_validate_json(Area.of(mask).model_dump_json()).mask(), mask)


def test_an_arm_keeps_out_of_its_peers_workspace_until_it_has_seen_it_empty():
    robots = table(ORDER, can("a", 0.85, 0.1))
    layout, belief = Table([panda(), panda(ACROSS, False)]), Belief(robots[0].profile)
    surroundings = Surroundings(layout, layout.first, belief)

    def is_blocked(*point):
        surroundings.update()
        return any(box.contains(np.array(point)) for box in belief.surroundings)

    assert is_blocked(0.85, -0.1, 0.05)
    belief.saw(sh.Controller(robots[0]).assess(robots[0].capture(), ORDER).view)
    assert is_blocked(0.85, 0.1, 0.05) and not is_blocked(0.85, -0.1, 0.05)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (lambda robots: robots[:1], "2 to 3 arms"),
        (lambda robots: [robots[0], robots[0]], "at the same place"),
        (lambda robots: [robots[0], table(ORDER, can("a", 0.6, 0.1))[1]], "at one table"),
        (lambda robots: [robots[0], robots[1].profile], "not profiles"),
        (lambda robots: [sh.Controller(robots[0], memory=True), robots[1]], "neither a learner nor memory"),
    ],
)
def test_a_team_that_cannot_work_is_refused(members, message):
    with pytest.raises(sh.InputError, match=message):
        sh.Team(members(table(ORDER, can("a", 0.6, 0.1))))


def test_an_order_that_no_member_could_serve_is_refused_before_anything_moves():
    robots = table(ORDER, can("a", 0.6, 0.1), bins=(False, False))
    with pytest.raises(sh.InputError, match="has no bin"):
        sh.Team(robots).run(ORDER)
    assert robots[0].state().time == 0


def test_an_object_that_a_peer_dropped_keeps_the_team_from_claiming_that_none_is_left():
    layout = Table([panda(), panda(ACROSS)])
    peer = Colleague(layout.peers[0], Trust())
    desk, area = Desk([peer], timeout=10), Area.of(layout.whole)
    terms = {"goal": ORDER, "objects": area, "search": area, "job": "finish", "alpha_final": 0.9, "lease": 120}
    peer.request = Order(recipient="arm 2", number=1, **terms)
    spot = Spot(center=(0.6, 0.0), radius=0.03, top=0.07)
    changes = [
        Change(origin="arm 2", number=k, was=spot, dropped=k == 1) for k in range(3)
    ]  # it went on after the drop
    report = Report(recipient="arm 1", sender="arm 2", request=1, status="absent", delivered=1, changes=changes)
    desk.received(report, SimpleNamespace(belief=SimpleNamespace(tracks={4: None})))
    desk.note_held(4)
    assert "dropped an object" in desk.doubts[0]
    desk.note_held(5)
    assert desk.doubts == []
