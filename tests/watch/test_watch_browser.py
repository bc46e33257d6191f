"""The live page in a real browser."""

import json
import threading
from functools import partial

import cv2
import numpy as np
import pytest
from browser import CHROMIUM, PATIENCE, chromium, eventually
from remote_cell import Background

from surehand.cli import watching
from surehand.cli.main import main
from surehand.robot.frame import project
from surehand.robot.operator import Question
from surehand.robot.poses import look_at
from surehand.skills.tools import ask
from surehand.watch.live import Live

ORDER = ["--task", "ambiguous", "--seed", "1900002"]


def click_on(tab, camera, point):
    """Click a point of the scene, unless a panel covers it, as one does until the canvas has shrunk to its place."""
    left, top, width, height = tab.box_of("document.querySelector('canvas[data-engine]')")
    focal = height / 2 / np.tan(camera.fov / 2)
    K = np.array([[focal, 0, left + width / 2], [0, focal, top + height / 2], [0, 0, 1]])
    x, y = project(K, look_at(camera.position, camera.look_at), np.array([point]))[0][0].tolist()
    if tab.evaluate(f"document.elementFromPoint({x}, {y})?.tagName") == "CANVAS":
        tab.click(x, y)


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_a_click_on_an_object_answers_and_the_button_stops_the_arm(tmp_path, monkeypatch, capsys):
    lives, halfway, tick = [], threading.Event(), Live.tick

    def hold_halfway(live, time):
        """However slow the browser is, the arm is in mid-motion when the button is pressed."""
        lives[:] = [live]
        if (parts := live._feeds[0].motion.parts) and time > parts[0][0] + parts[0][1].duration / 2:
            halfway.set()
            live._pressed.wait(PATIENCE)
        tick(live, time)

    monkeypatch.setattr(Live, "tick", hold_halfway)
    monkeypatch.setattr(ask, "Question", partial(Question, timeout=PATIENCE))
    monkeypatch.setattr(watching, "BROWSER_WAIT_SECONDS", PATIENCE)
    monkeypatch.setattr(watching, "LAST_LOOK_SECONDS", PATIENCE)
    run = Background(main, ["run", *ORDER, "--watch", "--watch-port", "0", "--json", "--exit-outcome"])
    said = eventually(lambda: capsys.readouterr().err.partition("Watch at ")[2])
    with chromium(tmp_path, 1000, 480) as tab:
        tab.open(said.split()[0])
        eventually(lambda: tab.shows("None of them"))
        live = lives[0]
        chosen, place = max(live._asked.question.candidates.items())
        camera = live._page._server.initial_camera
        eventually(lambda: click_on(tab, camera, place) or halfway.wait(1))  # the marks may be drawn after the buttons
        eventually(lambda: tab.shows(f"PickUp to take object {chosen}"))
        assert tab.shows("p_int") and not tab.shows("None of them")
        picture = cv2.imdecode(np.frombuffer(tab.screenshot(), np.uint8), cv2.IMREAD_COLOR)
        assert (picture[160:, 230:420].min(axis=2) > 120).mean() > 0.02, "the arm is not drawn"
        tab.press("Stop")
        eventually(lambda: tab.shows("Ended as error"))
    assert run.outcome() == 5
    summary = json.loads(capsys.readouterr().out)
    assert summary["calls"][0]["facts"] == {"object": chosen} and "stop button" in summary["message"]
    assert "a person answered on the page" in json.dumps(summary)
    assert (summary["calls"][-1]["tool"], summary["calls"][-1]["status"]) == ("PickUp", "fault")
