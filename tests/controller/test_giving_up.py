"""Ways in which the controller would spend its budget on looks while another call could get it to the target."""

import itertools

import numpy as np
import pytest
from helpers import scene, started, thing, use

from surehand.controller.estimator.gains import gain_per_second
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import transform, yawed
from surehand.skills.motion.planner import payload_of


def test_after_looks_in_vain_over_a_shiny_mat_a_probe_is_worth_more_than_another():
    mat = thing("mat", "white box", (0.54, -0.1), size=(0.3, 0.24, 0.001), transparent=True, fixed=True)
    _, episode = started(scene(mat, thing("target", "red can", (0.54, -0.1), on="mat", size=(0.05, 0.05, 0.05))))
    use(episode, "Imagine", object=episode.situation.target.id)

    def best(tool):
        return next(option for option in episode.assessment.options if option.tool == tool)

    for _ in range(3):
        assert use(episode, "Look", **best("Look").arguments).status == "seen"
    assert episode.situation.stuck is not None
    assert gain_per_second(best("MoveTo")) > gain_per_second(best("Look"))


def test_a_long_box_is_shrunk_as_far_from_its_sides_at_its_ends_as_in_its_middle():
    corners = np.array(list(itertools.product((-0.05, 0.05), (-0.025, 0.025), (0.0, 0.05))))
    box = Cloud(transform(yawed((0.5, 0.1, 0), 0.6), corners), np.zeros(4))
    core = payload_of(box, 0.0, np.eye(4), shrink=0.014)
    assert depth_inside(box.footprint, core[:, :2]) == pytest.approx(0.014, abs=1e-4)
