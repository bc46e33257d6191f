"""Delivers the held object to a site: looks at the site, sets the object down, and checks what changed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from surehand.perception.belief.height_map import CELL, HeightMap
from surehand.perception.belief.tracks import has_left
from surehand.perception.geometry.cloud import POINT_SPACING, TOP_THICKNESS, Cloud, above
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, invert, lengths, transform
from surehand.robot.protocol import Robot, senses_force
from surehand.robot.values import Box
from surehand.skills.cameras import clear_the_view
from surehand.skills.motion.planner import Leg, Planner, back_out, follow, payload_of
from surehand.skills.relations import route
from surehand.skills.relations.ahead import next_matching
from surehand.skills.relations.arrival import Arrival, judge, overlooks_neighbours
from surehand.skills.relations.carrying import BLOCKED, DROPPED, TOUCHDOWN_TOLERANCE, Carry, let_go
from surehand.skills.relations.in_container import outline_of
from surehand.skills.relations.load import as_held, with_seen_parts
from surehand.skills.relations.prospect import why_no_room
from surehand.skills.relations.site import SHORT_DROP, Site
from surehand.skills.relations.spots import Spot, spots
from surehand.skills.relations.survey import Sighted, known_heights, sighted
from surehand.skills.situation import Situation
from surehand.skills.tool import ToolResult

MAX_SURVEYS = 3  # poses from which the camera looks for a free spot while the object is held
MAX_DESCENTS = 3  # spots that are tried, if something unseen stops the descent to one
MIN_UNMOVED_SHARE = 0.8  # an object stands where it was put if this share of what is seen of it lies there


class Delivery(Carry):
    """One call of `Place` that finishes a goal."""

    def __init__(self, robot: Robot, situation: Situation, site: Site) -> None:
        super().__init__(robot, situation)
        self.site, self.belief, self.thing = site, situation.belief, str(situation.query)
        self.body, self.grip = as_held(self.held, self.arm, situation.gripper_width)
        self.heights = known_heights(self.belief, site)
        self.avoided: list[Array] = []

    def run(self, expected: Spot) -> ToolResult:
        """Deliver the object. `expected` is the spot at which the camera looks first."""
        for _ in range(MAX_DESCENTS):
            way = self._find_route(expected)
            if isinstance(way, ToolResult):
                return way
            if failure := self.along(way.carry):
                return self._after_fall(way.spot) if self.belief.held is None else failure
            left = self.lower(way.descent)
            # An object that seemed to lie on another may really reach lower, by up to `held.base`, and so land sooner.
            # One that slides in the fingers may hang lower by up to its own height.
            slides = self.has_slipped or self.has_shifted
            sooner = self.held.shape.top if slides and self.site.container else self.held.base
            if left < TOUCHDOWN_TOLERANCE + sooner or self.lost_it():
                return self._release(way, touched=left > 0)
            self.avoided.append(way.spot.position)
            back_out(self.robot, self.arm, way.descent)
        self.note("blocked")
        return BLOCKED

    def _find_route(self, expected: Spot) -> route.Route | ToolResult:
        """Look at the site until a spot is seen to be free, and return the route to it, or else the failure."""
        for count in range(MAX_SURVEYS):
            aim = expected.position if count else route.first_aim(self.site, expected)
            stays = self.arm.profile.camera is None and count == 0  # a fixed camera may see the site as it is
            leg = None if stays else self._to_vantage(expected, aim)
            if leg is not None and (failure := self.along(leg, next_matching(self.situation))):
                return self._after_fall(expected) if self.belief.held is None else failure
            if failure := self._survey():
                return failure
            if way := self._route(hopeful=False):
                return way
            hope = next(self._spots(hopeful=True), None)
            if hope is None:
                self.note("blocked")
                return ToolResult("no_room", why_no_room(self.situation, self.site, self.heights, self.body, self.grip))
            if count and lengths(hope.position - expected.position) < POINT_SPACING:
                break
            expected = hope
        if self._may_go_unseen() and (way := self._route(hopeful=True)):
            return way
        self.note("blocked")
        where = f"{self.site.relation} the {self.site.name}"
        return ToolResult(
            "no_room", f"No spot {where} is both seen to be free and within reach. Check it, and run again."
        )

    def _to_vantage(self, spot: Spot, aim: Array) -> Leg | None:
        """Plan the carry to a look at `aim`. If the arm can, it stays high above a container that is mostly unseen."""
        if self.site.container is not None:
            box = self.belief.profile.containers[self.site.container]
            if np.mean(self.heights.seen[self.heights.under(box)]) < 0.5:
                top = max(box.low[2] + route.UNSEEN_CONTENTS, self._highest())
                if leg := route.to_vantage(self._planner([route.filled(box, top)]), self._joints(), spot, aim, top):
                    return leg
        return route.to_vantage(self._planner(), self._joints(), spot, aim, self._highest())

    def _survey(self) -> ToolResult | None:
        """Take a frame with each camera, and update the heights. Return a failure if the anchor is gone."""
        payload, anchor = self.situation.planner.payload, self.site.anchor
        assert payload is not None
        T_base_tool = self.arm.tool_pose(self._joints())
        carried = transform(T_base_tool, payload[:, :3])
        for seen in sighted(self.robot, self.situation, self.site, carried):
            if anchor is not None and has_left(anchor.cloud, seen.glance):
                self.belief.vanished(anchor)
                return ToolResult("moved", f"the {self.site.name} is not where it was seen; still holds the object")
            self.heights = seen.into(self.heights)
            if self.site.container is not None and self.arm.profile.camera is not None:
                own = seen.in_hand[seen.in_hand[:, 2] > max(carried[:, 2].min(), self._highest() + 2 * CELL)]
                own = transform(self.held.T_base_grasp @ invert(T_base_tool), own)
                self.body, self.grip = with_seen_parts(self.body, self.grip, own)
        self._remember(self.heights)
        return None

    def _may_go_unseen(self) -> bool:
        """Whether to descend to a spot that no camera showed, as in a container with a shiny floor.

        That is left to the sense of touch. Without it, the container must not be known to hold anything.
        """
        inside = depth_inside(self.site.outline, self.heights.centers) > 2 * POINT_SPACING
        empty = self.heights.least[inside].max(initial=0) < self.site.floor + 2 * POINT_SPACING
        return senses_force(self.robot) or (self.site.container is not None and bool(empty))

    def _release(self, way: route.Route, touched: bool) -> ToolResult:
        """Let go at the end of the descent, leave, and check the site."""
        spot, fell = way.spot, self.lost_it()
        if not (touched or fell or way.exact):
            depth = min(self.site.touch_depth, spot.hand_room + route.RELEASE_HEIGHT)
            self.touch_down(route.near_planner(self.situation, self.situation.gripper_width), depth)
        T_base_tool = self.arm.tool_pose(self._joints())
        if not fell:  # the object has passed through this space, which is therefore known to have been empty
            under = depth_inside(spot.load.outline, self.heights.centers - spot.position[:2]) > -2 * CELL
            bottom = np.float32(spot.position[2] + max(T_base_tool[2, 3] - spot.T_base_tool[2, 3], 0))
            most = np.where(under & ~self.heights.seen, np.minimum(self.heights.most, bottom), self.heights.most)
            self.heights = replace(self.heights, most=most)
        let_go(self.robot, self.grip.opening)
        self.belief.released()
        self._leave(way, T_base_tool[2, 3] - self.arm.tool_pose(way.descent.end)[2, 3])
        T_moved = T_base_tool @ invert(self.held.T_base_grasp)
        T_moved[2, 3] += min(spot.hand_room, 0.0)
        expected = replace(self.held.track.cloud, points=transform(T_moved, self.held.track.cloud.points))
        return self._check(spot, expected, lowered=not fell and spot.hand_room > -SHORT_DROP)

    def _leave(self, way: route.Route, higher: float) -> None:
        """Take the open hand away. It stopped `higher` metres above the planned release."""
        near = route.near_planner(self.situation, self.grip.opening)
        for planned_leg in way.outward:
            start, end = (self.arm.tool_pose(joints)[:3, 3] for joints in (planned_leg.waypoints[0], planned_leg.end))
            # A leg that only backs off keeps its direction. The last leg ends where it was planned to.
            shift = (0, 0, higher if planned_leg is way.outward[-1] else 0)
            leg = near.line(self._joints(), end - start - shift, planned_leg.careful)
            if leg is None:
                back_out(self.robot, self.arm, planned_leg.reversed(), planned_leg.careful)
            else:  # leaving a contact changes the force as much as making it did
                follow(self.robot, self.arm, [leg], 5 * self.arm.profile.motion.contact_force)

    def _check(self, spot: Spot, expected: Cloud, lowered: bool) -> ToolResult:
        """Look at the site, record what is there, and return the call's result.

        `expected` is the object as it was put. `lowered` says that the fingers held it until it was down.
        """
        box = _box_around(self._completed(expected))
        planner = self._planner([box]).using(payload=None, opening=self.grip.opening)
        first = route.into_view(planner, self._joints(), expected, self._highest())
        frames = self._frames_after(first or self._into_range(planner, expected))
        arrival = self._judge(spot, frames)
        # Something may have rolled out of view, or may be hidden by a neighbour or the arm.
        if not arrival.confirmed or overlooks_neighbours(self.site, spot.position, self.heights, frames):
            middle = np.append(self.site.middle if self.site.relation == "in" else spot.position[:2], spot.position[2])
            planner = planner if arrival.cloud is None else self._around(planner, arrival)
            frames += self._frames_after(
                route.to_overview(planner, self._joints(), middle, max(self._highest(), box.high[2]))
            )
            arrival = self._judge(spot, frames)
        self._record(arrival, expected, frames)
        where, facts = f"{self.site.relation} the {self.site.name}", {"object": self.held.track.id}
        if arrival.confirmed:
            return ToolResult("delivered", f"released it, and saw it {where}", facts)
        released, check = f"The {self.thing} was released {where}", f"Check the {self.site.name}."
        if arrival.upset:
            return ToolResult("unconfirmed", f"{released}, and something that was there has been knocked away. {check}")
        if self.held.track.id in self.belief.tracks:
            self.note("missed")
            return ToolResult("missed", f"released it, but it did not stay {where}", facts)
        if not any(frame.shows(expected.points).mean() > 0.5 for frame in frames):
            if self.arm.profile.camera is None and self.site.container is not None and lowered:
                self._remember(arrival.heights.with_solids([box]))
                return ToolResult("delivered", f"lowered it {where} and let go; no camera sees it there", facts)
            return ToolResult("unconfirmed", f"{released}, but no camera sees that place. {check}")
        self.belief.lost(self.held.shape.top - self.held.base)
        return ToolResult("unconfirmed", f"{released} but cannot be seen there. {check}")

    def _after_fall(self, spot: Spot) -> ToolResult:
        """The object fell on the way. It still counts if it is seen in a container where it was not before."""
        if self.site.container is None:
            return DROPPED
        if over := self._is_over(self.belief.profile.containers[self.site.container]):
            # If the gap is misreported, the object still hangs there, and from above it would look delivered.
            let_go(self.robot, self.grip.opening)
        frames = self._frames_after(None)
        if over:
            planner = self._planner().using(payload=None)
            middle = np.append(self.site.middle, spot.position[2])
            frames += self._frames_after(route.to_overview(planner, self._joints(), middle, self._highest()))
            # It fell over the container, so a surface of its size and colours that nothing earlier explains is it.
            self.heights = replace(self.heights, most=self.heights.least)
        arrival = self._judge(spot, frames)
        self._remember(arrival.heights)
        if not arrival.confirmed or arrival.cloud is None:
            return DROPPED
        self._record(arrival, arrival.cloud, frames)
        message = f"it fell from the fingers over the {self.site.name}, and was seen there"
        return ToolResult("delivered", message, {"object": self.held.track.id})

    def _is_over(self, box: Box) -> bool:
        return bool(depth_inside(outline_of(box), self.arm.tool_pose(self._joints())[:2, 3]) > 0)

    def _record(self, arrival: Arrival, expected: Cloud, frames: list[Sighted]) -> None:
        """Put the released object and the frames into the belief, if they concern the workspace."""
        self._remember(arrival.heights)
        workspace, cloud, anchor = outline_of(self.belief.profile.workspace), arrival.cloud, self.site.anchor
        if cloud is not None and depth_inside(workspace, cloud.center[:2]) > 0:
            # The earlier cloud has the object's sides, which a frame from above lacks.
            unmoved = cloud.share_near(self._completed(expected), 1.5 * POINT_SPACING) > MIN_UNMOVED_SHARE
            hides_nothing = not (anchor and anchor.hollow and self.site.relation == "on")
            self.belief.arrived(self.held.track, expected if unmoved else cloud, hides_nothing)
        elif depth_inside(workspace, expected.center[:2]) < 0:
            return
        if anchor is not None and not arrival.reached and anchor.id in self.belief.tracks:
            self.belief.disturbed(anchor)
        for frame in frames:
            self.situation.add_frame(frame.taken)

    @staticmethod
    def _completed(cloud: Cloud) -> Cloud:
        return Cloud(np.concatenate([cloud.points, cloud.mirrored]))

    def _judge(self, spot: Spot, frames: list[Sighted]) -> Arrival:
        return judge(self.site, self.held, spot.position, self.heights, frames, self.belief.tracks.values())

    def _frames_after(self, leg: Leg | None) -> list[Sighted]:
        if leg is not None and not follow(self.robot, self.arm, [leg]):
            back_out(self.robot, self.arm, leg)
        return sighted(self.robot, self.situation, self.site)

    def _into_range(self, planner: Planner, expected: Cloud) -> Leg | None:
        top = above(expected.points, expected.top - TOP_THICKNESS)
        return clear_the_view(self.situation, planner, self._joints(), top)

    def _around(self, planner: Planner, arrival: Arrival) -> Planner:
        assert arrival.cloud is not None
        box = _box_around(arrival.cloud)
        return planner.using(clearance=route.carrier(self.situation, self.site, arrival.heights, [box]).clearance)

    def _route(self, hopeful: bool) -> route.Route | None:
        return route.first_route(self.situation, self._planner(), self._joints(), self._spots(hopeful))

    def _spots(self, hopeful: bool) -> Iterator[Spot]:
        return spots(self.site, self.heights, self.body, self.grip, hopeful, self.avoided, self._joints())

    def _remember(self, heights: HeightMap) -> None:
        if self.site.container is not None:
            self.belief.saw_into(self.site.container, heights)

    def _planner(self, also: list[Box] | None = None) -> Planner:
        planner = route.carrier(self.situation, self.site, self.heights, also or ())
        if not self.grip.doubtful:
            return planner
        wider = planner.using(payload=payload_of(Cloud(self.body), self.held.base, self.held.T_base_grasp))
        return wider if wider.gaps(self._joints()[None])[0] > 0 else planner

    def _highest(self) -> float:
        """Return the height of the tallest known thing at the site, its walls included."""
        near = depth_inside(self.site.outline, self.heights.centers) > -route.VIEW_GAP
        return float(self.heights.least[near].max(initial=0))

    def _joints(self) -> Array:
        return self.robot.state().joints


def _box_around(cloud: Cloud) -> Box:
    """Return the box from the table up to an object's top."""
    (x, y, _), high = cloud.points.min(axis=0) - POINT_SPACING, cloud.points.max(axis=0) + POINT_SPACING
    return Box(low=(x, y, 0.0), high=tuple(high))
