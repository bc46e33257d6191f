"""`Hearsay`: what one arm has been told by the others, and what it has to tell them about the objects that it moves."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from surehand.perception.belief.belief import Belief
from surehand.perception.belief.tracks import Track
from surehand.robot.poses import Array
from surehand.skills.notes import Brief, CommonGround
from surehand.team.mail.messages import Candidate, Change, Readings, Spot
from surehand.team.members.knowledge import track_at
from surehand.team.space.surroundings import Surroundings
from surehand.team.space.table import Seat, Table

SET_DOWN_ERROR = 0.015  # metres by which an object may stand off the place where it was put


class Hearsay:
    def __init__(self, table: Table, seat: Seat, belief: Belief, surroundings: Surroundings) -> None:
        self.table, self.seat, self.belief, self.surroundings = table, seat, belief, surroundings
        self.told: dict[int, Readings] = {}
        """For each known object, the readings that other arms have made for the current goal."""
        self.has_news_to_see = False
        """Whether another arm has set an object down in the workspace, and this one has not looked since."""
        self._changes: dict[tuple[str, int], Change] = {}
        self._unapplied: list[Change] = []

    @property
    def changes(self) -> list[Change]:
        return list(self._changes.values())

    def track_at(self, spot: Spot) -> Track | None:
        return track_at(self.table, self.seat, self.belief.tracks.values(), spot)

    def note_readings(self, candidates: Iterable[Candidate]) -> None:
        """Keep other arms' readings of known objects. One reading replaces another, and the arm's own are ignored."""
        for candidate in candidates:
            foreign = {kind: each for kind, each in candidate.readings.items() if each.origin != self.seat.name}
            if foreign and (track := self.track_at(candidate.spot)) is not None:
                self.told.setdefault(track.id, {}).update(foreign)

    def apply_changes(self) -> None:
        """Put what the other arms have moved into the belief, once it has its first view."""
        while self._unapplied and self.belief.views:
            change = self._unapplied.pop(0)
            if change.was is not None and change.dropped:
                self.belief.lost(change.was.top)
            elif change.was is not None and (track := self.track_at(change.was)) is not None:
                self.belief.taken(track)
            if (now := change.now) is not None:
                center, radius = self.seat.to_base(np.array(now.center)), now.radius + SET_DOWN_ERROR + self.table.error
                self.belief.put_at(center, radius, now.top)
                self.surroundings.put_at(center, radius, now.top)
                self.has_news_to_see |= bool(self.belief.profile.workspace.is_over(center))

    def brief(self, objects: Array, search: Array, handover: tuple[Array, Array] | None = None) -> Brief:
        """Return the brief for these masks of the table, with the readings that other arms have made."""
        told: dict[int, dict[str, float]] = {
            id: {kind: each.odds for kind, each in readings.items()} for id, readings in self.told.items()
        }
        region = partial(self.table.region, self.seat)
        return Brief(region(objects), region(search), told, handover and CommonGround(*map(region, handover)))

    def leave_to_others(self, mask: Array) -> None:
        """Note that other arms may take the known objects in a mask of the table."""
        for track in self.belief.tracks.values():
            if self.table.holds(mask, self.seat.to_table(track.cloud.center[:2])):
                self.belief.spoken_for(track)

    def note_change(self, was: Spot | None, now: Spot | None, dropped: bool = False) -> None:
        """Note an object that this arm has moved."""
        change = Change(origin=self.seat.name, number=len(self._changes), was=was, now=now, dropped=dropped)
        self._changes[change.origin, change.number] = change

    def learn(self, changes: Iterable[Change]) -> bool:
        """Take in the changes of a message, and return whether any was new."""
        new = [change for change in changes if (change.origin, change.number) not in self._changes]
        self._changes |= {(change.origin, change.number): change for change in new}
        self._unapplied += new
        self.apply_changes()
        return bool(new)
