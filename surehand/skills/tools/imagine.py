"""`Imagine`: search the belief for more grasps, with tilted approaches and more closing directions."""

from collections.abc import Iterator

from surehand.perception.geometry.piles import in_container
from surehand.robot.protocol import Robot
from surehand.skills.situation import Situation
from surehand.skills.target_reading import PLAUSIBLE_SCORE
from surehand.skills.tool import INTERNAL_CALL_SECONDS, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import ObjectArguments

SUFFICIENT_QUALITY = 0.5  # the search is not offered once a grasp has this quality


class Imagine(Tool[ObjectArguments]):
    name = "Imagine"
    description = "Search slanted grasps and more directions on the object with id `object`. The robot does not move."
    kind = "internal"
    arguments = ObjectArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        if situation.belief.held or situation.grasp_source:
            return
        wanted = [(track, max(reveals.values())) for track, _, reveals, _ in situation.uncoverings]
        wanted += [(match.track, match.fit) for match in situation.matches[:1] if match.fit > PLAUSIBLE_SCORE]
        # An object in a container already gets the widest search, since it may be part of a pile.
        for track, share in (each for each in wanted if not in_container(each[0].cloud, situation.profile)):
            if track.id not in situation.notes.imagined and situation.space.object_on_top_of(track) is None:
                plan = situation.pick(track)
                if plan is None or plan.candidate.quality < SUFFICIENT_QUALITY:
                    yield Option(
                        self.name,
                        {"object": track.id},
                        INTERNAL_CALL_SECONDS,
                        "find a less obvious grasp",
                        {"search": share},
                    )

    def obstacle(self, situation: Situation, arguments: ObjectArguments) -> str | None:
        return situation.no_such_object(arguments.object)

    def run(self, robot: Robot, situation: Situation, arguments: ObjectArguments) -> ToolResult:
        track = situation.belief.tracks[arguments.object]
        before = len(situation.candidates(track))
        situation.notes.imagined.add(track.id)
        found = len(situation.grasp_search.usable(track))
        return ToolResult("searched", _in_words(found, before), {"grasps": found})


def _in_words(found: int, before: int) -> str:
    if found <= before:
        return "found no further clear grasp" if found else "found no clear grasp"
    return f"found {found} clear grasp{'s' * (found > 1)}" + (f", up from {before}" if before else "")
