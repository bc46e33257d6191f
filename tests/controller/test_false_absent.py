"""Ways in which a target that is there can drop out of the belief, so that the controller would say there is none."""

import numpy as np
from helpers import ARM, PROFILE, belief_of, played, scene, started, thing, tools, track_at, use

import surehand as sh
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.grounding.embedded import embedded_grounder
from surehand.robot.poses import look_at, unit
from surehand.training.crops import crowded

HOME = ARM.camera_pose(PROFILE.home)
SPOT = (0.55, 0.05)


def lidded(words, name="target", size=(0.05, 0.05, 0.07)):
    return scene(thing(name, words, SPOT, size=size), thing("lid", "green box", on=name, size=(0.06, 0.08, 0.025)))


def blind_at_first(frame, masks, words):
    """A grounder that takes the can for something else in the first frame."""
    return embedded_grounder()(frame, masks, words) * (words != "red can" or frame.time > 1)


def test_a_lid_is_lifted_off_a_thing_of_the_right_colour_that_was_misnamed():
    _, episode = started(lidded("red can"), grounder=blind_at_first)
    assert episode.assessment.p_right < 0.6
    assert any("burden" in reveals for _, _, reveals, _ in episode.situation.uncoverings)


def test_a_lid_stays_on_a_thing_of_another_colour():
    result, verdict = played(lidded("blue can", "other"))
    assert verdict.success
    assert "PickUp" not in tools(result)


def test_a_view_without_the_lid_outweighs_those_with_it():
    _, episode = started(lidded("red can", size=(0.055, 0.055, 0.09)), grounder=blind_at_first)
    lid = max(episode.belief.tracks.values(), key=lambda track: track.cloud.top)
    use(episode, "Imagine", object=lid.id)
    assert use(episode, "PickUp", object=lid.id).status == "held"
    assert use(episode, "Place", where="free").status == "placed"
    assert use(episode, "Look", eye=[0.45, -0.15, 0.35], target=[*SPOT, 0.04]).status == "seen"
    best = episode.situation.matches[0]
    assert best.track is track_at(episode, SPOT)
    assert best.odds > best.readings[-1] - 1


def test_the_grounder_is_trained_on_lids_and_on_long_low_boxes():
    items = [item for seed in range(30) for item in crowded(np.random.default_rng(seed)).objects if item.kind == "box"]
    assert sum(item.on is not None and item.extents[2] < 0.036 for item in items) >= 8
    assert sum(item.extents[0] > 0.08 for item in items) >= 8


def test_a_wall_of_a_cover_seen_apart_from_its_roof_does_not_fill_it():
    robot = sh.sim(scene(thing("tub", "yellow cover", SPOT, size=(0.09, 0.09, 0.11), yaw=0.7)))

    def roof_and_walls(frame):
        points, from_behind = frame.points(), frame.T_base_camera[0, 3] > SPOT[0]
        on_tub = (frame.depth > 0) & (points[..., 2] > 0.01) & (np.abs(points[..., :2] - SPOT).max(axis=-1) < 0.08)
        return on_tub * (1 + (from_behind & (points[..., 2] > 0.07)))

    behind = robot.photograph(look_at((0.8, 0.05, 0.25), (*SPOT, 0.04)))[0]
    belief = belief_of([robot.photograph(HOME)[0], behind], roof_and_walls)
    (cover,) = belief.tracks.values()
    assert cover.hollow
    assert belief.space().hiding.sum() > 10


def test_a_ball_under_a_shelf_of_its_colour_is_a_thing_of_its_own():
    along, up = (part.ravel() for part in np.meshgrid(np.arange(0, 0.09, 0.004), np.arange(0.007, 0.155, 0.004)))
    wall = np.column_stack([along, 0 * along, up])
    roof = np.column_stack([along, up / 3, np.full(len(up), 0.155)])
    ball = 0.02 * unit(np.random.default_rng(0).normal(size=(400, 3))) + (0.045, 0.035, 0.02)
    shelf, ball = Cloud(np.concatenate([wall, roof]), np.zeros(4)), Cloud(ball[ball[:, 0] < 0.047], np.zeros(4))
    assert not shelf.nests_with(ball)
    assert not shelf.encloses(ball)


def test_the_tight_place_beneath_a_slab_that_nothing_known_holds_up_may_hold_the_target():
    base = thing("target", "red can", SPOT, size=(0.04, 0.04, 0.034))
    robot = sh.sim(scene(base, thing("lid", "green box", on="target", size=(0.05, 0.07, 0.022))))
    frame = robot.photograph(look_at((SPOT[0] - 0.01, SPOT[1], 0.5), (*SPOT, 0.0)))[0]
    belief = belief_of([frame])
    (lid,), space = belief.tracks.values(), belief.space()
    assert space.hiding[space.prism(lid.cloud, 0.0, 0.0)].max() == 1
