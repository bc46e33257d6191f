import json
import shutil
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from folders import SHARED
from helpers import ARM, PLAIN, PROFILE, Wrapper, scene, thing

import surehand as sh
from surehand.perception.grounding.embedded import ClipGrounder, embedded_grounder
from surehand.perception.view import observe

RGBD = SHARED / "data" / "rgbd"
RNG = np.random.default_rng(0)
SPOILT = {
    "noise": lambda rgb: RNG.integers(0, 256, rgb.shape, dtype=np.uint8),
    "dark": lambda rgb: rgb // 10,
    "blank": lambda rgb: np.full_like(rgb, (200, 30, 30)),
    "grey": lambda rgb: rgb[..., [1, 1, 1]],
    "through a lens": lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1.0),
}


@cache
def plain_view():
    return observe(sh.sim(PLAIN).capture(), ARM)


def real(name):
    """A Kinect frame, posed so that its objects stand in the middle of the workspace, and its label image."""
    if not RGBD.exists():
        pytest.skip("the real frames are not beside this checkout")
    bgr, depth, labels = (cv2.imread(str(RGBD / f"{name}_{part}.png"), -1) for part in ("rgb", "depth", "labels"))
    frame = sh.Frame(bgr[..., ::-1], depth / 1000, [[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]], np.eye(4))
    near, around = (cv2.dilate((labels > 0).astype(np.uint8), np.ones((side, side))) > 0 for side in (21, 61))
    table = frame.points()[around & ~near & (depth > 0)]
    middle = table.mean(axis=0)
    up = np.linalg.eigh(np.cov(table.T))[1][:, 0]
    up *= -np.sign(up @ middle)
    left = np.cross(up, (0, 0, 1)) / np.linalg.norm(np.cross(up, (0, 0, 1)))
    T = np.eye(4)
    T[:3, :3] = np.cross(left, up), left, up
    T[:3, 3] = -T[:3, :3] @ middle
    points = replace(frame, T_base_camera=T).points()[(labels > 0) & (depth > 0), :2]
    T[:2, 3] += (0.51, 0) - (points.min(axis=0) + points.max(axis=0)) / 2
    return replace(frame, T_base_camera=T), labels


def assert_in_doubt(seen):
    assert seen.p_int < 0.35 and seen.p_right <= 0.5
    assert (seen.decision, seen.plan.kind) == ("give_up", "deliver")
    assert "unlike those" in seen.doubt and "--grounder pretrained" in seen.doubt


def test_familiar_pictures_have_no_novelty_at_all():
    view = plain_view()
    assert list(embedded_grounder().novelty(view.frame, view.masks)) == [0, 0]


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
def test_a_spoilt_picture_gets_neither_yes_nor_no(spoil):
    view = plain_view()
    frame = replace(view.frame, rgb=spoil(view.frame.rgb))
    assert list(embedded_grounder()(frame, view.masks, "red can")) == [0.5, 0.5]
    assert_in_doubt(sh.Controller(PROFILE).assess(frame, "the red can"))


def test_only_the_printed_object_is_doubted():
    view = plain_view()
    printed = cv2.resize(RNG.integers(0, 256, (80, 107, 3), dtype=np.uint8), (320, 240), interpolation=0)
    frame = replace(view.frame, rgb=np.where(view.masks[0][..., None], printed, view.frame.rgb))
    first, second = embedded_grounder().novelty(frame, view.masks)
    assert first > 0.5 and second == 0


@pytest.mark.parametrize("name", ["learn6", "learn17", "learn28", "learn38"])
def test_real_frames_are_doubted(name):
    frame, labels = real(name)
    masks = labels == np.unique(labels)[1:, None, None]
    assert set(embedded_grounder()(frame, masks, "yellow box")) == {0.5}
    seen = sh.Controller(PROFILE).assess(frame, "the yellow box")
    assert_in_doubt(seen)
    assert np.median(seen.images()["identity"][labels > 0]) > 0.9


@pytest.mark.parametrize(("gate", "words"), [("threshold", "red can"), ("never", "red can"), ("scripted", "blue mug")])
def test_no_gate_moves_delivers_or_says_absent_on_unfamiliar_images(gate, words):
    robot = sh.sim(PLAIN)
    lens = Wrapper(robot, capture=lambda: replace(f := robot.capture(), rgb=SPOILT["through a lens"](f.rgb)))
    result = sh.Controller(lens, gate, alpha_final=0.0, grounder="embedded").run(words)
    assert (result.outcome, result.calls) == ("gave_up", ())
    assert "unlike those" in result.message and "pretrained" in result.message


class Unsure:
    """Sure that nothing fits, though it cannot judge what is not green."""

    def __call__(self, frame, masks, words):
        return np.zeros(len(masks))

    def novelty(self, frame, masks):
        return [float(frame.rgb[mask].mean(axis=0).argmax() != 1) for mask in masks]


def test_one_object_that_a_users_grounder_cannot_judge_forbids_absent():
    flat = {"size": (0.05, 0.05, 0.015)}
    green, red = thing("a", "green box", (0.5, 0.1), **flat), thing("b", "red box", (0.5, -0.1), **flat)
    alone, both = (
        sh.Controller(PROFILE, "never", alpha_final=0.0, grounder=Unsure).assess(sh.sim(made).capture(), "the key")
        for made in (scene(green), scene(green, red))
    )
    assert (alone.plan.kind, alone.decision) == ("absent", "commit")
    assert both.plan.kind == "deliver" and both.decision != "commit" and both.unfamiliar and not both.blind


@pytest.mark.parametrize(
    ("change", "message"),
    [(None, "has no familiar"), ({"limits": {}}, "positive limit"), ({"version": 9}, "Upgr")],
)
def test_a_model_never_runs_without_its_limits(change, message, tmp_path):
    path = shutil.copytree(embedded_grounder().folder, tmp_path / "clip") / "familiar.json"
    path.unlink() if change is None else path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(sh.InputError, match=message):
        ClipGrounder(path.parent)
