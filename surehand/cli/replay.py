"""`surehand replay`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from surehand.cli.options import names
from surehand.cli.output import narration, print_json
from surehand.cli.watching import WatchOptions, linger

if TYPE_CHECKING:
    from surehand.controller.listener import ListenerFor
    from surehand.controller.replay import Replayed


@dataclass
class Replay(WatchOptions):
    """Repeat the decisions of a recorded run, with no robot."""

    folder: tyro.conf.Positional[Path]
    """The folder that was given to `run --out`."""
    _: KW_ONLY
    gate: str | None = None
    """A gate to try instead of the run's. The replay ends at the first command that differs from the run's."""
    alpha: float | None = None
    """Another p_int at which the threshold gate starts its plan."""
    alpha_final: float | None = None
    """Another p_right needed to release into the bin or to say "absent"."""
    tools: str = ""
    """The run's own tools, as module:name,module:name. A record never loads code by itself."""
    grounder: str | None = None
    """The run's grounder, unless that was the embedded model; or another grounder to try on the run's frames."""
    taught: Path | None = None
    """The run's folder of taught parts, or another."""
    segmenter: str | None = None
    """The run's own segmenter, or another, as module:name."""
    grasps: str | None = None
    """The run's own source of grasps, or another, as module:name."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        with self.page() as page:
            if page is None:
                self._replay(None)
                return 0
            from surehand.robot.safety import signals
            from surehand.team.recording.replay import records_in
            from surehand.watch.reel import Reel

            reel = Reel(page)
            replayed = self._replay(reel.feed)
            if replayed.parted is not None:
                reel.add_rest(records_in(self.folder), getattr(replayed.parted, "time", None))
            reel.start(replayed.instruction, replayed.message)
            with signals.raising():
                linger(page, until_interrupted=True)
        return 0

    def _replay(self, listener_for: "ListenerFor | None") -> "Replayed":
        from surehand.team.recording.replay import TeamReplayed, is_of_team, replay_any

        of_team = is_of_team(self.folder)  # its calls are printed afterwards, each with its arm
        parts = {key: getattr(self, key) for key in ("grasps", "segmenter", "grounder", "taught")}
        with narration(self.json):
            replayed = replay_any(
                self.folder,
                self.gate,
                parts | {"tools": names(self.tools)},
                (self.alpha, self.alpha_final),
                None if of_team else lambda call: print(call.narrate(), flush=True),
                listener_for,
            )
            for line in replayed.narration() if isinstance(replayed, TeamReplayed) else ():
                print(line)
            print(f'"{replayed.instruction}": {replayed.outcome or "no outcome"} under the gate {replayed.gate}.')
            print("\n".join([replayed.message, *replayed.notes]))
        if self.json:
            print_json(replayed.to_dict())
        return replayed
