"""Orders with counts, several steps and other destinations than the bin, over MCP."""

from concurrent.futures import ThreadPoolExecutor

from helpers import scene, thing
from test_mcp import WHY, attending, served, serving

import surehand as sh
from surehand.instruction import Query
from surehand.robot.operator import NONE_OF_THEM

TABLE = scene(thing("can", "red can", (0.5, 0.12)), thing("box", "blue box", (0.5, -0.12)), words="red can")


def test_a_release_beside_an_object_needs_an_approval_that_names_it():
    with served(sh.sim(TABLE), connected=True, words="put the red can next to the blue box") as (agent, person):
        person.arm()
        state = agent("assess")
        box = state["destination_object"]
        assert abs(box["position"][1] + 0.12) < 0.02 and box["looks_fit"] > 0.9
        while state["holding"] is None:
            state = agent.take(state["options"][0])
        assert "not in the bin" in agent("place", where="bin", **WHY)["message"]
        while state["options"][0]["tool"] != "place":
            state = agent.take(state["options"][0])
        placing = agent.begin("place", where="goal", **WHY)
        assert "next to the blue box" in person.until("APPROVE?")
        assert f"to its right (object {box['id']})" in person.until("Goes to")
        person.code()
        person.type("no")
        refused = placing.result().structured_content
    assert "has said no" in refused["message"] and refused["holding"] is not None


def test_an_agent_works_through_the_steps_and_is_scored_on_all_of_them():
    with served(sh.sim(TABLE), words="put all the green balls in the bin, then a red can") as (agent, _):
        state, statuses = agent("assess"), []
        assert state["steps"] == [
            {"goal": "put all the green balls in the bin", "status": "now", "delivered": 0},
            {"goal": "put a red can in the bin", "status": "left", "delivered": 0},
        ]
        while "outcome" not in state:
            option = state["options"][0]
            state = agent.take(option | {"arguments": {"where": "goal"}} if option["tool"] == "place" else option)
            statuses.append(state["status"])
    assert "step_ended" in statuses and statuses[-1] == "delivered"
    assert [(step["status"], step["delivered"]) for step in state["steps"]] == [("skipped", 0), ("done", 1)]
    assert state["outcome"] == "done" and state["simulator"]["success"]


def test_the_person_may_say_that_no_candidate_fits():
    question = sh.Question(Query("lemon"), {3: (0.5, 0.1, 0.0)}, unsure=True)
    with serving(sh.sim(TABLE)) as session, attending(session) as (_, person), ThreadPoolExecutor() as pool:
        answer = pool.submit(session.interlock.operator, question)
        assert "if any, is the lemon" in person.until("Which")
        number = person.until("none of these").split(":")[0].strip()
        person.until("Type its number")
        person.type(number)
        assert answer.result() == NONE_OF_THEM
