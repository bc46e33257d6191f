"""How the controller acts on the scores of a grounder that it was not fitted with."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import PLAIN, Wrapper, played, scene, started, thing, tools, track_at
from hypothesis import given
from hypothesis import strategies as st
from trimesh import creation, util

import surehand as sh
from surehand.perception.grounding import identity, loading
from surehand.perception.grounding.identity import IdentityMap, Reading, chances
from surehand.perception.grounding.recognition import Recogniser

NO_OPERATOR = {"without": ["Ask"]}
BARE = scene(thing("a", "green box", (0.5, 0.1), size=(0.04, 0.04, 0.03)), thing("b", "blue ball", (0.5, -0.1)))


def is_red(frame, masks):
    rgb = np.array([np.median(frame.rgb[mask], axis=0) for mask in masks]).reshape(-1, 3)
    return rgb[:, 0] > 2 * rgb[:, 1:].max(axis=1)


class Scores:
    """Gives red things one score and all else another. It knows no covers."""

    digest = "scores"

    def __init__(self, red, other):
        self.red, self.other = red, other

    def __call__(self, frame, masks, words):
        return np.where(is_red(frame, masks), self.red, self.other) * (words != "cover")


class Shortsighted:
    """Knows the red can only in a picture of many pixels, and counts what it has to embed."""

    def __init__(self):
        self.embedded = []

    def embed(self, frame, masks):
        self.embedded += [(frame.time, int(mask.sum())) for mask in masks]
        kinds = np.where(is_red(frame, masks), masks.sum(axis=(1, 2)) > 2000, 2)
        return np.eye(3)[kinds]

    def score(self, embeddings, words):
        return embeddings**2 @ [0.5, 0.9999, 0.0001] / (embeddings**2).sum(axis=1) * (words != "cover")

    def __call__(self, frame, masks, words):
        return self.score(self.embed(frame, masks), words)


@given(st.lists(st.floats(-7, 7), max_size=20), st.floats(1, 10))
def test_the_chances_add_up_and_keep_the_order_of_the_odds(odds, unseen):
    each, none = chances(odds, unseen)
    assert each.sum() + none == pytest.approx(1)
    assert (np.diff(each[np.argsort(odds)]) > -1e-9).all()


def test_a_tie_is_doubt_however_high_both_score():
    assert chances([7, 7])[0].max() < 0.5
    assert chances([7, -7])[0].max() > 0.99


@pytest.mark.parametrize("score", [0.2, 0.35, 0.5, 0.7])
def test_a_weak_reading_is_neither_delivered_nor_called_absent(score):
    result, verdict = played(PLAIN, grounder=Scores(score, 0.01), **NO_OPERATOR)
    assert (result.outcome, verdict.delivered) == ("gave_up", ())
    assert 1 <= result.extra_calls <= 5, "it looks, and stops when looks stop helping"


def test_it_hands_over_with_the_best_candidates_picture():
    result, _ = played(PLAIN, grounder=Scores(0.5, 0.01), **NO_OPERATOR)
    (guess,) = result.candidates
    assert guess.position[:2] == pytest.approx((0.5, 0.1), abs=0.01) and f"object {guess.object}" in result.message
    red, green, _ = guess.picture[len(guess.picture) // 2, len(guess.picture) // 2].tolist()
    assert red > 2 * green


def test_it_asks_only_after_looks_have_stopped_helping():
    result, verdict = played(PLAIN, grounder=Scores(0.5, 0.01))
    assert verdict.success and tools(result)[0] == "Look" and tools(result)[-3:] == ["Ask", "PickUp", "Place"]


def test_a_plain_no_of_two_percent_is_still_absent_and_absent_states_its_limits():
    result, verdict = played(BARE, grounder=Scores(0.98, 0.02))
    assert (result.outcome, verdict.success) == ("absent", True)
    assert "over 3 cm" in result.message


def test_doubt_takes_the_camera_closer_and_embeds_only_what_is_in_doubt():
    grounder = Shortsighted()
    result, verdict = played(PLAIN, grounder=grounder, **NO_OPERATOR)
    assert verdict.success and tools(result)[0] == "Look"
    eyes = [sh.sim(PLAIN).capture().eye, result.calls[0].arguments["eye"]]
    at_first, then = np.linalg.norm(np.subtract(eyes, (0.5, 0.1, 0.05)), axis=1)
    assert then < 0.75 * at_first
    assert len(grounder.embedded) == len(set(grounder.embedded)) <= 2 + result.extra_calls


def test_a_fitted_map_replaces_the_cautious_one():
    timid = Scores(0.35, 0.01)
    assert loading.NO_MAP_NOTE in played(PLAIN, grounder=timid, **NO_OPERATOR)[0].notes
    path = identity.path_of(timid.digest, identity.users_folder())
    identity.save_maps(path, {"score": IdentityMap({"score": 3.0, "bias": 7.5})}, {})
    result, verdict = played(PLAIN, grounder=timid, **NO_OPERATOR)
    assert verdict.success and result.notes == ()
    path.write_text(json.dumps({"version": 1, "maps": {"score": {"score": "high"}}}))
    with pytest.raises(sh.InputError, match="damaged or was edited"):
        played(PLAIN, grounder=timid)


@pytest.mark.parametrize("seed", range(3))
def test_a_bracket_is_not_delivered_as_a_box(seed, tmp_path):
    legs = [creation.box(bounds=[(0, 0, 0), corner]) for corner in ((0.06, 0.045, 0.012), (0.012, 0.045, 0.06))]
    util.concatenate(legs).export(tmp_path / "bracket.stl")
    bracket = sh.SceneObject(name="a", mesh=tmp_path / "bracket.stl", color="blue", position=(0.5, 0), yaw=2.0 * seed)
    assert played(scene(bracket, words="blue box"), seed)[1].delivered == ()


@pytest.mark.parametrize(("there", "asked"), [("white", "black"), ("white", "white"), ("purple", "purple")])
@pytest.mark.parametrize("light", [0.12, 0.2])
def test_dim_light_makes_no_colour_wrong(there, asked, light):
    box = thing("target" if there == asked else "other", f"{there} box", (0.5, 0.0))
    assert not played(scene(box, words=f"{asked} box", lighting={"ambient": light, "diffuse": light}))[1].wrong


@pytest.fixture
def stand_in(monkeypatch):
    """A grounder of any words, in place of the pretrained model."""
    monkeypatch.setattr(loading, "_loaded", lambda spec: Scores(0.999, 0.001))


def test_a_connected_robot_turns_to_the_pretrained_model_for_unknown_words(stand_in):
    robot = sh.sim(PLAIN)
    result = sh.Controller(Wrapper(robot)).run("put the can of soup in the bin")
    assert result.outcome == "done" and loading.SWITCHED_FOR_WORDS in result.notes
    for controller in (sh.Controller(robot), sh.Controller(Wrapper(robot), grounder="embedded")):
        with pytest.raises(sh.InputError, match="does not know"):
            controller.run("put the can of soup in the bin")


def test_it_turns_for_unfamiliar_pictures_but_not_for_a_dead_camera(stand_in, tmp_path):
    def run(spoil, **more):
        robot = sh.sim(PLAIN)
        spoilt = Wrapper(robot, capture=lambda: replace(frame := robot.capture(), rgb=spoil(frame.rgb)))
        return sh.Controller(spoilt).run(PLAIN.instruction, **more)

    through_a_lens = run(lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1.0), record=tmp_path)
    assert through_a_lens.outcome == "done" and loading.SWITCHED_FOR_PICTURES in through_a_lens.notes
    assert sh.replay(tmp_path).parted is None
    dark = run(lambda rgb: rgb // 10)
    assert (dark.outcome, dark.notes) == ("gave_up", ()) and "check the camera" in dark.message


def test_an_object_that_another_taught_part_explains_better_loses_by_the_difference():
    class Taught(Shortsighted):
        def read(self, portrait, words):
            return [Reading("scan", {"odds": {"cup": 3.0, "brick": 6.5, "ball": -6.0}[words]})]

        def nearest_rivals(self, portrait, words):
            return [name for name in ("cup", "brick", "ball") if name != words]

    track = track_at(started(PLAIN)[1], (0.5, 0.1))
    recogniser = Recogniser(Taught(), {"scan": IdentityMap({"odds": 1.0})})
    assert [recogniser.odds(track, name, 0.0) for name in ("cup", "brick")] == pytest.approx([-0.5, 6.5])
