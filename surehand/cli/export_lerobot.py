"""`surehand export lerobot`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from surehand.cli.options import ControllerOptions, names, seed_range
from surehand.cli.output import narration, print_json
from surehand.errors import InputError
from surehand.extras import require_extra


@dataclass(kw_only=True)
class ExportLerobot(ControllerOptions):
    """Write simulated episodes as a LeRobot v3.0 dataset, to train a policy on."""

    out: Path
    """A folder for the dataset."""
    tasks: str = "clear"
    """Task names separated by commas, as `eval --tasks` takes them, for one arm."""
    seeds: str = "0:50"
    """A:B runs seeds A to B-1 of each task. Stay below 1000000, where the seeds for calibration and tests begin."""
    gate: str = "threshold"
    """The gate that chooses each step, as `run --gate` takes it."""
    fps: int = 15
    """Frames a second. The default is DROID's rate, at which a policy runs under the default layout."""
    width: int | None = None
    """Render every image this many pixels wide, with the same field of view (each camera's own size if not given)."""
    jpeg: bool = False
    """Store the images as JPEG, which is smaller and faster than the lossless PNG."""
    picks: bool = False
    """Keep only each pick of a target, from its start to the end of the lift, as an episode of its own."""
    keep_failures: bool = False
    """Keep the episodes that did not succeed too, and add the feature `success`."""
    workers: int | None = None
    """The number of local processes (one per core if not given). It does not change the results."""
    json: bool = False
    """Print the summary as one JSON object."""

    def execute(self) -> int:
        seeds = seed_range(self.seeds)
        require_extra("export")
        from surehand.evaluation.parallel import check_workers
        from surehand.evaluation.suite import Suite
        from surehand.export.dataset import export
        from surehand.export.features import Features

        check_workers(self.workers)
        with narration(self.json):
            suite = Suite.checked(names(self.tasks), [self.gate], seeds, self.engine, self.suite_settings())
            if len(suite.gates) > 1:
                raise InputError("--gate takes one gate, such as threshold. Export once for each gate.")
            features = Features(suite.profile, self.fps, self.width, "jpeg" if self.jpeg else "png", self.keep_failures)
            done = export(suite, features, self.picks, self.out, self.overwrite, self.workers)
            print(f"{done.successes} of {done.runs} runs succeeded.")
            print(f"Dataset: {self.out}, with {done.episodes} episodes and {done.frames} frames at {self.fps} Hz.")
        if done.largest_action > 1:
            print(
                f"Warning: joint actions reach {done.largest_action:.2f}, and a running policy's are clipped to 1. "
                "Lower motion.speed_fraction in the profile, and export again.",
                file=sys.stderr,
            )
        if self.json:
            print_json({"out": str(self.out), **vars(done)})
        return 0
