"""`surehand calibrate grounder`."""

from dataclasses import dataclass
from pathlib import Path

from surehand.cli.output import narration, print_json
from surehand.errors import InputError

MOST_SCENES = 2000


@dataclass(kw_only=True)
class CalibrateGrounder:
    """Fit the map from a grounder's scores to probabilities, on scanned objects."""

    objects: Path
    """A folder of scans, one folder an object. Leave out any that you will test on."""
    grounder: str = "pretrained"
    """An OpenCLIP name or folder, or your own as module:name. Your own needs a `digest`."""
    scenes: int = 60
    """Tables to look at. Each takes about a dozen pictures of objects."""
    lessons: bool = False
    """Also fit the maps for taught parts, by teaching every object from its mesh."""
    out: Path | None = None
    """The folder to write into (if not given, the one in which every run of yours looks for maps)."""
    overwrite: bool = False
    """Replace this grounder's earlier maps there."""
    workers: int | None = None
    """Local processes to use (one a core if not given)."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        from surehand.files import prepare_folder
        from surehand.perception.grounding import identity
        from surehand.perception.grounding.embedded import ClipGrounder
        from surehand.perception.grounding.loading import make_grounder
        from surehand.sim_envs.scenes.object_set import read_objects
        from surehand.training.identity import collect, fit_maps, held_out_quality, with_cohort

        if not 1 <= self.scenes <= MOST_SCENES:
            raise InputError(f"--scenes must be from 1 to {MOST_SCENES}, not {self.scenes}.")
        with narration(self.json):
            objects, grounder = read_objects(self.objects), make_grounder(self.grounder)
            if isinstance(grounder, ClipGrounder):
                raise InputError("The embedded model needs no map: `make weights` fits the estimator to its readings.")
            if not (key := identity.key_of(grounder)):
                raise InputError(f"{self.grounder} has no `digest`. Give it a string that changes with its weights.")
            path = identity.path_of(key, self.out or identity.users_folder())
            prepare_folder(path.parent, [path.name], self.overwrite)
            examples = collect(self.grounder, objects, self.scenes, self.lessons, self.workers)
            examples, cohort = with_cohort(grounder, examples)
            maps, quality = fit_maps(examples), held_out_quality(examples)
            about = {"grounder": self.grounder, "objects": objects.digest, "scenes": self.scenes, "held_out": quality}
            identity.save_maps(path, maps, about, cohort)
            print("Readings at 95% or surer, for names that the fit had not seen:")
            for kind, shares in quality.items():
                print(f"  {kind}: " + ", ".join(f"{name.replace('_', ' ')} {x:.1%}" for name, x in shares.items()))
            print(f"Wrote {path}")
        if self.json:
            print_json({"path": str(path), **about})
        return 0
