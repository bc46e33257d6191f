"""`surehand replay`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import tyro

from surehand.cli.options import names
from surehand.cli.output import narration, print_json


@dataclass
class Replay:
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
        from surehand.team.recording.replay import TeamReplayed, is_of_team, replay

        of_team = is_of_team(self.folder)  # its calls are printed afterwards, each with its arm
        with narration(self.json):
            replayed = replay(
                self.folder,
                self.gate,
                alpha=self.alpha,
                alpha_final=self.alpha_final,
                grasps=self.grasps,
                segmenter=self.segmenter,
                grounder=self.grounder,
                taught=self.taught,
                tools=names(self.tools),
                on_call=None if of_team else lambda call: print(call.narrate(), flush=True),
            )
            for line in replayed.narration() if isinstance(replayed, TeamReplayed) else ():
                print(line)
            print(f'"{replayed.instruction}": {replayed.outcome or "no outcome"} under the gate {replayed.gate}.')
            print("\n".join([replayed.message, *replayed.notes]))
        if self.json:
            print_json(replayed.to_dict())
        return 0
