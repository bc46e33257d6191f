"""Turns a user's `grounder` argument into a grounder."""

from functools import lru_cache
from pathlib import Path

from surehand.errors import InputError
from surehand.perception.grounding.base import Grounder
from surehand.perception.grounding.checkpoints import GROUNDER_FORMS_HINT, folder_of
from surehand.perception.grounding.embedded import VOCABULARY_FILE, ClipGrounder, embedded_grounder
from surehand.perception.grounding.identity import maps_of
from surehand.perception.grounding.open_vocabulary import PRETRAINED, OpenClipGrounder
from surehand.perception.grounding.taught import TaughtGrounder
from surehand.perception.grounding.taught_files import read_parts
from surehand.plugins import is_own, own_part

GROUNDER_ARGUMENTS = ("frame", "masks", "words")
SWITCHED_FOR_WORDS = "The embedded model does not know these words, so the pretrained model judges them."
SWITCHED_FOR_PICTURES = "The embedded model cannot judge these pictures, so the pretrained model does."
NO_MAP_NOTE = (
    "This grounder has no fitted identity map, so its scores are read cautiously and its probabilities are unmeasured. "
    "`surehand calibrate grounder` fits one."
)


def make_grounder(spec: str | Path | Grounder | None, taught: str | Path | None = None) -> Grounder:
    """Return the grounder that `spec` names, extended with the parts in the folder `taught`. Models are cached."""
    if taught is None:
        return _base(spec)
    parts = read_parts(Path(taught).expanduser())  # read first, since the model takes seconds to load
    if not isinstance(base := _base("pretrained" if spec is None else spec), OpenClipGrounder):
        raise InputError("Taught parts need an OpenCLIP model. Leave out the grounder to use the pretrained one.")
    return _taught(base, parts)


def is_pretrained(grounder: Grounder) -> bool:
    """Whether `grounder` is the default pretrained model, with no extra rivals."""
    return isinstance(grounder, OpenClipGrounder) and grounder.name == PRETRAINED and not grounder.others


def caution_about(grounder: Grounder) -> str | None:
    """A note for the user if the grounder lacks a fitted identity map; otherwise None."""
    return None if isinstance(grounder, ClipGrounder) or maps_of(grounder) else NO_MAP_NOTE


def pretrained_fallback(note: str) -> Grounder:
    """Load the pretrained model as a fallback that the user did not ask for. `note` says why, and starts any error."""
    try:
        return _base("pretrained")
    except InputError as error:
        raise InputError(f"{note} {error}") from None


_taught = lru_cache(maxsize=2)(TaughtGrounder)


def _base(spec: str | Path | Grounder | None) -> Grounder:
    """Return the grounder that `spec` names, without taught parts.

    None and "embedded" name the embedded model, and "pretrained" names the default model for real scenes. Otherwise
    `spec` is an OpenCLIP `NAME:TAG` or `NAME:FILE`, `hf-hub:ORG/REPO`, a checkpoint folder, `module:name`, or a
    function.
    """
    if spec is None:
        return embedded_grounder()
    if not isinstance(spec, str | Path):
        return own_part("grounder", spec, GROUNDER_ARGUMENTS)
    if isinstance(spec, str):
        spec = spec.strip()
        if not spec:
            raise InputError(f"The grounder's name is empty. {GROUNDER_FORMS_HINT}")
        if spec.lower() in ("embedded", "pretrained"):
            return embedded_grounder() if spec.lower() == "embedded" else _loaded(PRETRAINED)
        if is_own(spec):
            return own_part("grounder", spec, GROUNDER_ARGUMENTS)
    if (folder := folder_of(spec)) is None:
        return _loaded(spec)
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return _loaded(folder.resolve(), tuple((path.name, path.stat().st_mtime_ns) for path in files))


@lru_cache(maxsize=2)
def _loaded(spec: str | Path, version: object = None) -> Grounder:
    """Load a model. `version` is only a cache key, so that a folder whose files have changed is loaded again."""
    if isinstance(spec, Path) and (spec / VOCABULARY_FILE).exists():  # written by `python -m surehand.training clip`
        return ClipGrounder(spec)
    return OpenClipGrounder(spec)
