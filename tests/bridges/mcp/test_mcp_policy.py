"""A learned policy behind the MCP server."""

from helpers import HIDDEN, PLAIN
from test_mcp import WHY, served

import surehand as sh


def test_an_agents_pick_goes_to_the_policy_first_and_then_to_the_robots_own_skills():
    with served(sh.sim(PLAIN), policy=lambda observation: 1 / 0) as (agent, _):
        pick = agent("assess")["options"][0]
        assert pick["tool"] == "pick_up" and agent("policy", **pick["arguments"], **WHY)["status"] == "refused"
        assert [agent.take(pick)["status"] for _ in range(2)] == ["raised", "held"]


def test_an_agent_cannot_start_the_policy_before_the_target_is_known():
    asked = []
    with served(sh.sim(HIDDEN), policy=asked.append) as (agent, _):
        (wall,) = agent("assess")["objects"]
        assert [agent(tool, object=wall["id"], **WHY)["status"] for tool in ("policy", "pick_up")] == ["refused"] * 2
    assert not asked
