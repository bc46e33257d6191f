"""Memory saves looks, and never decides anything: a person may have changed the table in any way."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from helpers import HIDDEN, PLAIN, PROFILE, WALL, Wrapper, position, thing, tools, use

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.perception.analysis.earlier_pictures import with_earlier_pictures
from surehand.perception.analysis.matching import mean_over_sightings
from surehand.perception.belief import memory
from surehand.perception.belief.voxels import UNSEEN
from surehand.perception.view import View
from surehand.skills.recall import first_view

SEARCH = "purple ball"  # it is never there, so the robot looks everywhere
BEHIND, SMALL = (0.56, 0.0), (0.045, 0.045, 0.055)
CAN = thing("can", "red can", (0.5, 0.2), size=SMALL)
SPOTS = [(0.45, -0.12), (0.5, 0.12)]
SWAP = list(zip("ba", SPOTS, strict=True))


def twin(name, spot, **fields):
    return thing(name, "red can", SPOTS[spot], size=(0.055, 0.055, 0.09), **fields)


def second_order(objects, words, *changes, first=SEARCH, **settings):
    """A robot and its controller after a first order, once a person has made the changes: (name, position) each."""
    later = {"instruction": words, "changes": [{"object": name, "position": spot} for name, spot in changes]}
    robot = sh.sim(sh.Scene(instruction=first, objects=objects, orders=[later]))
    controller = sh.Controller(robot, **{"memory": True} | settings)
    controller.run(first)
    robot.next_order()
    return robot, controller


def succeeding(robot, controller, **more):
    result = controller.run(robot.scene.instruction, **more)
    assert sh.score(robot, result).success, result.message
    return result


def remembered(controller):
    return controller._keeper.memory


@pytest.fixture
def from_home(monkeypatch):
    monkeypatch.setattr(first_view, "MIN_ADVANTAGE", np.inf)


def test_a_remembered_hidden_object_costs_no_look_and_the_run_replays(tmp_path):
    afresh = succeeding(*second_order(HIDDEN.objects, "red can", memory=False))
    result = succeeding(*second_order(HIDDEN.objects, "red can"), record=tmp_path)
    assert result.extra_calls == 0 < afresh.extra_calls and result.robot_seconds < afresh.robot_seconds
    assert not result.certified and "from memory" in result.certificate

    again = sh.replay(tmp_path)
    assert again.parted is None and [call.p_int for call in again.calls] == [call.p_int for call in result.calls]
    stored = tmp_path / "record" / "memory.npz"
    stored.write_bytes(stored.read_bytes()[:-1])
    with pytest.raises(sh.InputError, match=r"memory.*is damaged"):
        sh.replay(tmp_path)
    stored.unlink()
    with pytest.raises(sh.InputError, match="started from memory"):
        sh.replay(tmp_path)


def test_a_later_look_goes_where_the_object_was(from_home):
    other_wall = thing("other wall", "green box", (0.46, 0.22), size=(0.03, 0.16, 0.2), mass=0.8)
    result = succeeding(*second_order([*HIDDEN.objects, other_wall], "red can"))
    assert result.calls[0].contract.objective == "see where the red can was" and tools(result).count("Look") == 1


@pytest.mark.parametrize("words", ["red can", "put all the cans in the bin"])
@pytest.mark.parametrize("can", [CAN, thing("can", "red can", size=SMALL, away=True)], ids=["moved", "added"])
def test_an_object_is_found_where_nothing_was(can, words):
    assert succeeding(*second_order([WALL, can], words, ("can", BEHIND))).steps[0].delivered == 1


def test_an_object_that_was_not_there_is_searched_for_again():
    result = succeeding(
        *second_order([WALL, thing("second", "green box", (0.6, 0.12), size=(0.2, 0.03, 0.2))], "red can")
    )
    assert result.outcome == "absent" and result.calls[0].contract.objective == "make sure that no red can has arrived"


def test_a_small_object_is_found_close_behind_a_wall():
    small = thing("can", "red box", size=(0.032, 0.032, 0.032), away=True)
    succeeding(*second_order([WALL, small], "red box", ("can", (0.493, 0.03))))


def test_a_removed_object_is_not_reached_for():
    robot, controller = second_order(HIDDEN.objects, "red can", ("target", None))
    result = succeeding(robot, controller)
    assert result.outcome == "absent" and "PickUp" not in tools(result) and len(remembered(controller).objects) == 1


@pytest.mark.parametrize("swapped", [False, True])
def test_a_remembered_weight_says_which_twin_to_weigh_first_and_no_more(swapped):
    twins = [twin("a", 0, mass=0.02), twin("b", 1, mass=0.22)]
    later = {"instruction": "full red can", "changes": [{"object": n, "position": p} for n, p in SWAP[: 2 * swapped]]}
    robot = sh.sim(sh.Scene(instruction="full red can", objects=twins, orders=[later]))
    controller = sh.Controller(robot, memory=True)
    episode = episode_of(controller, "full red can")
    episode.start()
    for number in list(episode.belief.tracks):
        assert use(episode, "PickUp", object=number).status == "held"
        use(episode, "Place", where="back")
    episode.step(sh.Action.GIVE_UP)
    robot.next_order()
    assert tools(succeeding(robot, controller)).count("PickUp") == 1 + swapped


@pytest.mark.parametrize("swapped", [False, True])
def test_a_remembered_label_is_read_again(swapped):
    twins = [twin(name, spot, label={"color": name, "facing": 0.0}) for spot, name in enumerate(["green", "blue"])]
    changes = zip(["blue", "green"], SPOTS, strict=True) if swapped else ()
    words = "the red can with the blue label"
    succeeding(*second_order(twins, words, *changes, first="the red can with the yellow label"))


def test_a_tall_thing_that_was_put_in_the_way_is_not_touched():
    post = thing("post", "white box", size=(0.04, 0.04, 0.27), mass=0.2, away=True)
    robot, controller = second_order([*HIDDEN.objects, post], "red can", ("post", (0.6, -0.16)))
    episode = episode_of(controller, "red can")
    assert not episode.belief.tracks and (episode.belief.voxels.state == UNSEEN).all()
    before = position(robot, "post")
    result = succeeding(robot, controller)
    assert np.allclose(position(robot, "post"), before, atol=1e-3)
    assert "contact" not in [call.result.status for call in result.calls]


@pytest.mark.parametrize(("jump", "kept"), [(0, True), (600, True), (3600, False), (-1e6, False), (np.nan, False)])
def test_memory_ages_and_a_clock_that_was_reset_ends_it(jump, kept, searched):
    aged = searched.aged(searched.time + jump)
    assert (aged is not None) == kept
    assert not kept or [old.trust for old in aged.objects] == [0.5 ** (jump / memory.HALF_LIFE)] * 2


@pytest.fixture(scope="module")
def searched():
    return remembered(second_order(HIDDEN.objects, "red can")[1])


def test_forgetting_and_faults_leave_no_memory_and_assessing_changes_none():
    sim, broken = sh.sim(PLAIN), []

    def capture():
        if broken:
            raise broken.pop()
        return sim.capture()

    controller = sh.Controller(Wrapper(sim, capture=capture), memory=True)
    controller.run(SEARCH)
    before, frame = remembered(controller), sim.capture()
    goal = sh.Goal("red can")
    assert controller.assess(frame, goal).p_int == sh.Controller(sim).assess(frame, "red can").p_int
    with pytest.raises(sh.InputError):
        controller.run("where is it?")
    assert remembered(controller) is before is not None

    broken.append(sh.RobotError("no frame"))
    assert controller.run(SEARCH).outcome == "error" and remembered(controller) is None
    assert "from memory" not in controller.run(SEARCH).certificate
    controller.forget()
    assert "from memory" not in controller.run([goal], lambda call: controller.forget()).certificate
    assert remembered(controller) is None


def test_only_an_object_that_looks_and_stands_the_same_keeps_its_pictures():
    objects = [CAN, thing("box", "green box", (0.45, -0.15)), thing("ball", "blue ball", (0.6, 0.0))]
    objects.append(thing("block", "red box", size=(0.06, 0.06, 0.055), away=True))
    changes = [("can", None), ("block", CAN.position), ("ball", (0.612, 0.0))]
    episode = episode_of(second_order(objects, "red can", *changes)[1], "red can")
    episode.start()
    (box,) = [track for track in episode.belief.tracks.values() if track.unchanged]
    assert np.allclose(box.cloud.center[:2], (0.45, -0.15), atol=0.02)

    def pooled(today, earlier, **names):
        def read(seen):
            return np.full(len(seen.sightings), today if seen is track else earlier)

        track = replace(box, earlier=replace(box.earlier, names=names))
        return pytest.approx(with_earlier_pictures(track, "box", read, mean_over_sightings)[0])

    assert [pooled(-0.5, 4.0), pooled(-3.0, 4.0), pooled(3.0, -4.0)] == [4, -3, 3]
    assert [pooled(0.0, 0.0, box=True), pooled(0.0, 0.0, box=False), pooled(0.0, 0.0, can=True)] == [5, -5, 0]
    assert pooled(-3.0, 0.0, box=True) == -3


def test_a_contact_on_the_way_to_the_first_view_is_backed_out_of():
    robot, controller = second_order(HIDDEN.objects, "red can")
    paths = []

    def follow(trajectory, max_force):
        paths.append(trajectory.positions)
        return robot.follow(trajectory, max_force) and len(paths) > 1

    controller.robot = Wrapper(robot, follow=follow)
    succeeding(robot, controller)
    assert np.allclose(paths[1][-1], paths[0][0], atol=0.01) and np.allclose(paths[2][-1], PROFILE.home, atol=0.01)


def test_memory_holds_on_to_no_more_frames_than_its_limit(monkeypatch):
    def views():
        gc.collect()
        return sum(type(each) is View for each in gc.get_objects())

    monkeypatch.setattr(memory, "MAX_VIEWS", 2)
    controller, before = sh.Controller(sh.sim(HIDDEN), memory=True), views()
    for _ in range(4):
        controller.run(SEARCH)
    assert views() - before <= 2 and len(remembered(controller).objects) == 2
