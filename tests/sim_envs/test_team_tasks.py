"""The team tasks: each scene is valid, and needs a peer in the way that its task says."""

import itertools
from functools import cache

import numpy as np
import pytest

import surehand as sh
from surehand.perception.analysis.viewpoints import viewpoints
from surehand.robot.arm import arm_for
from surehand.robot.poses import from_rotation, grasp_rotation, invert, transform
from surehand.sim_envs.scenes.overlap import overlap
from surehand.sim_envs.scenes.scene_check import OVERLAP_TOLERANCE
from surehand.sim_envs.team.tasks import TEAM_TASKS, posts
from surehand.sim_envs.team.tasks.cell import HOME_CLEARANCE, Station

SEEDS = range(1_900_000, 1_900_008)
FACING = (posts.FACING_PANDA, posts.FACING_PANDA_NO_BIN, posts.FACING_XARM)


@cache
def drawn(task, seed):
    return TEAM_TASKS[task](np.random.default_rng(seed))


def hard(task):
    layouts = [drawn(task, seed) for seed in SEEDS if not drawn(task, seed).case.startswith("easy")]
    assert layouts
    return layouts


def covering(layout, placed):
    """The numbers of the arms whose workspaces hold any part of the object."""
    arms = enumerate(zip(layout.profiles, layout.bases, strict=True))
    return {n for n, (arm, T) in arms if arm.workspace.contains(transform(invert(T), placed.outline)).any()}


def target_of(layout):
    return next(placed for placed in layout.scene.placed() if placed.item.name == layout.scene.answer)


def corners(box):
    return np.array(list(itertools.product(*zip(box.low, box.high, strict=True))))


@pytest.mark.parametrize("task", TEAM_TASKS)
def test_scenes_repeat_and_are_valid_and_bases_err_within_their_bounds(task):
    assert TEAM_TASKS[task](np.random.default_rng(SEEDS[0])).scene == drawn(task, SEEDS[0]).scene
    for layout in (drawn(task, seed) for seed in SEEDS):
        placed, goal = layout.scene.placed(), layout.scene.goals()[0]
        assert all(covering(layout, each) for each in placed)
        assert not any(overlap(a, b, OVERLAP_TOLERANCE) for a, b in itertools.combinations(placed, 2))
        if task != "team-split":
            fitting = [item.name for item in layout.scene.objects if item.fits(goal.object)]
            assert fitting == ([] if layout.case == "absent" else [layout.scene.answer])
        for profile, T_true in zip(layout.profiles[1:], layout.bases[1:], strict=True):
            box = corners(profile.workspace)
            errors = np.linalg.norm(transform(T_true, box) - transform(profile.base.T_table_base, box), axis=1)
            assert 0.001 < errors.max() <= profile.base.error


def test_cropped_workspaces_lie_inside_the_first_arms():
    for profile in (post.profile for post in (*FACING, posts.SIDE_PANDA)):
        on_table = transform(profile.base.T_table_base, corners(profile.workspace))
        assert posts.PANDA.profile.workspace.contains(on_table).all()


def test_no_arm_at_home_is_near_another_arms_workspace_or_bin():
    rng = np.random.default_rng(0)
    firsts, facing = (posts.PANDA, posts.XARM), (posts.FACING_PANDA, posts.FACING_XARM, posts.FAR_FACING_PANDA)
    pairs = [
        *itertools.product(firsts, (*facing, posts.SIDE_PANDA, posts.FAR_SIDE_XARM)),
        *itertools.product(facing, [posts.SIDE_PANDA]),
        (posts.FAR_FACING_PANDA, posts.FAR_SIDE_XARM),
    ]
    for pair in pairs:
        for waiting, working in itertools.permutations(Station.at(post, rng) for post in pair):
            home, profile = waiting.skin(waiting.profile.home), working.profile
            assert not profile.workspace.is_over(transform(working.T_base_table, home[:, :3])[:, :2]).any()
            if profile.bin:
                over_bin = from_rotation(grasp_rotation(0.0, 0.0), (*profile.bin.center[:2], 0.2))
                delivering = working.skin(arm_for(profile).solve(over_bin, profile.home))
                assert waiting.gap_at_home(delivering) >= HOME_CLEARANCE


def test_only_a_peer_reaches_the_target_and_only_the_first_arm_has_a_bin():
    for layout in hard("team-reach"):
        assert [bool(profile.bin) for profile in layout.profiles] == [True] + [False] * (len(layout.profiles) - 1)
        assert layout.case == "absent" or 0 not in covering(layout, target_of(layout))


def test_only_a_peer_weighs_and_it_reaches_every_candidate():
    for layout in hard("team-scale"):
        (weigher,), words = np.flatnonzero(layout.senses_force), target_of(layout).item.words
        assert weigher > 0
        assert all({0, weigher} <= covering(layout, each) for each in layout.scene.placed() if each.item.words == words)


def test_the_first_arm_reaches_all_of_a_split_and_peers_with_bins_reach_some():
    for layout in hard("team-split"):
        going = [
            covering(layout, each) for each in layout.scene.placed() if each.item.fits(layout.scene.goals()[0].object)
        ]
        assert 4 <= len(going) <= 6 and all(0 in arms for arms in going)
        assert sum(len(arms) > 1 for arms in going) >= 2 and all(profile.bin for profile in layout.profiles)


def most_pixels(robot, layout, T_table_base, labelled):
    """The most pixels of the target, or of its label, that a frame from any standard view of the robot has."""
    arm, target = arm_for(robot.profile), target_of(layout)
    counts = []
    for T in [arm.camera_pose(robot.profile.home), *(view.T_base_camera for view in viewpoints(arm))]:
        frame, index = robot.photograph(T)
        rows, columns = np.nonzero((index == layout.scene.objects.index(target.item)) & (frame.depth > 0))
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(frame.K).T
        points = transform(invert(target.T_base_object) @ T_table_base @ T, rays * frame.depth[rows, columns, None])
        counts.append(target.item.on_label(points).sum() if labelled else len(points))
    return max(counts)


@pytest.mark.parametrize(("case", "first"), list(itertools.product(("alcove", "label"), ("panda", "xarm6"))))
def test_rendered_frames_show_the_target_or_its_label_only_to_a_peer(case, first):
    layouts = (drawn("team-view", seed) for seed in itertools.count(SEEDS[0]))
    layout = next(each for each in layouts if each.case.startswith(case) and each.profiles[0].name == first)
    robots = sh.sim_team(layout, noise=sh.SensorNoise(depth_floor=0, depth_growth=0, flying=0))
    own, *peers = (
        most_pixels(robot, layout, T, case == "label") for robot, T in zip(robots, layout.bases, strict=True)
    )
    assert own == 0 and max(peers) > 100
