"""`surehand calibrate grounder`."""

from dataclasses import dataclass
from pathlib import Path

from surehand.cli.output import narration, print_json
from surehand.errors import InputError

MAX_SCENES = 2000


@dataclass(kw_only=True)
class CalibrateGrounder:
    """Fit the map from a grounder's scores to probabilities, on scanned objects."""

    objects: Path
    """A folder of scans, with a subfolder for each object. Leave out any object that you will test on."""
    grounder: str = "pretrained"
    """An OpenCLIP name or folder, or your own grounder as module:name. Your own grounder needs a `digest`."""
    scenes: int = 60
    """The number of simulated scenes to look at. Each scene gives about a dozen pictures of objects."""
    lessons: bool = False
    """Also fit the maps for taught parts, by teaching every object from its mesh."""
    out: Path | None = None
    """The folder to write into. The default is the folder in which all your runs look for maps."""
    overwrite: bool = False
    """Replace this grounder's earlier maps in that folder."""
    workers: int | None = None
    """The number of local processes (one per core if not given)."""
    json: bool = False
    """Print one JSON object, and narrate on stderr."""

    def execute(self) -> int:
        from surehand.files import prepare_folder
        from surehand.perception.grounding import identity
        from surehand.perception.grounding.embedded import ClipGrounder
        from surehand.perception.grounding.loading import make_grounder
        from surehand.sim_envs.scenes.object_set import read_objects
        from surehand.training.identity import collect, fit_maps, held_out_quality, with_cohort

        if not 1 <= self.scenes <= MAX_SCENES:
            raise InputError(f"--scenes must be from 1 to {MAX_SCENES}, not {self.scenes}.")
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
