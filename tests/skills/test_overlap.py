"""Work that is done while the arm moves."""

import gc
import sys
import threading
import weakref

import pytest
from helpers import PLAIN, Wrapper, played, thing

import surehand as sh
from surehand.controller.controller import episode_of, play
from surehand.perception.grounding.embedded import ClipGrounder, embedded_grounder
from surehand.skills.overlap import meanwhile
from surehand.skills.relations import ahead

TWO_STEPS = sh.Scene(
    instruction="put the red can in the bin, then put the green box in the bin",
    objects=[thing("first", "red can", (0.5, 0.1)), thing("second", "green box", (0.48, -0.12))],
)
REAL = object()  # a robot that does not say that it is simulated


def is_ahead():
    return threading.current_thread() is not threading.main_thread()


def test_the_work_runs_during_the_block_and_has_ended_after_it():
    moving, working, done = threading.Event(), threading.Event(), []
    with meanwhile(REAL, lambda: (working.set(), done.append(moving.wait(30)))):
        assert working.wait(30) and not done
        moving.set()
    assert done == [True]


def test_a_fault_does_not_wait_for_the_work_and_leaves_python_as_it_was():
    usual, stopped, done = sys.getswitchinterval(), threading.Event(), []
    with pytest.raises(sh.RobotError), meanwhile(REAL, lambda: done.append(stopped.wait(30))):
        assert sys.getswitchinterval() < usual and not gc.isenabled()
        raise sh.RobotError("a fault in mid-motion")
    assert not done and sys.getswitchinterval() == usual and gc.isenabled()
    stopped.set()


@pytest.mark.filterwarnings("error")
def test_an_error_in_the_work_does_not_disturb_the_motion():
    tried = []
    with meanwhile(REAL, lambda: (tried.append(True), 1 / 0)):
        pass
    assert tried


def test_a_real_robot_plans_and_perceives_while_it_moves_and_acts_as_a_simulated_one(monkeypatch):
    routes, asked, plan, score = [], {}, ahead._planned_from, ClipGrounder.__call__
    monkeypatch.setattr(ahead, "_planned_from", lambda situation: (routes.append(is_ahead()), plan(situation))[1])
    monkeypatch.setattr(ClipGrounder, "__call__", lambda *a: (asked.setdefault(a[3], is_ahead()), score(*a))[1])
    simulated, verdict = played(TWO_STEPS)
    assert verdict.success and routes == [False, False] and not any(asked.values())
    routes.clear(), asked.clear()
    real = sh.Controller(Wrapper(sh.sim(TWO_STEPS, 0))).run(TWO_STEPS.instruction)
    assert routes == [True, True] and (asked["red can"], asked["green box"]) == (False, True)
    assert [(call.tool, call.time, call.assessment.p_int) for call in real.calls] == [
        (call.tool, call.time, call.assessment.p_int) for call in simulated.calls
    ]


def test_a_users_grounder_is_never_called_from_another_thread():
    threads = set()

    def grounder(frame, masks, words):
        threads.add(is_ahead())
        return embedded_grounder()(frame, masks, words)

    assert sh.Controller(Wrapper(sh.sim(TWO_STEPS, 0)), grounder=grounder).run(TWO_STEPS.instruction).outcome == "done"
    assert threads == {False}


def test_a_finished_run_frees_its_belief_without_the_garbage_collector():
    episode = episode_of(sh.Controller(sh.sim(PLAIN)), PLAIN.instruction)
    gc.disable()
    try:
        assert play(episode).outcome == "done"
        belief = weakref.ref(episode.belief)
        del episode
        assert belief() is None
    finally:
        gc.enable()


def test_a_search_for_snug_grasps_keeps_no_snapshot_of_the_belief_alive():
    episode = episode_of(sh.Controller(sh.sim(PLAIN)), PLAIN.instruction)
    episode.start()
    search, track = episode.situation.grasp_search, episode.situation.target
    assert search._snug(track) and search.surroundings(track) is search.surroundings(track)
    kept = weakref.ref(episode.belief.space()), weakref.ref(search.surroundings(track))
    del episode, search, track
    gc.collect()
    assert [each() for each in kept] == [None, None]
