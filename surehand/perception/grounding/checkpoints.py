"""Finds and loads an OpenCLIP checkpoint. Missing weights are an error here, where open_clip would use random ones."""

import difflib
import hashlib
import json
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from surehand.errors import InputError, unknown
from surehand.files import read_text

T = TypeVar("T")

CONFIG_FILE = "open_clip_config.json"
HUB_PREFIX = "hf-hub:"
GROUNDER_FORMS_HINT = (
    "Give pretrained, an OpenCLIP model as NAME:TAG, hf-hub:ORG/REPO, a checkpoint folder, or your own module:name."
)
_WEIGHT_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.safetensors", "open_clip_pytorch_model.bin")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")
_FOLDER_HINT = f"An OpenCLIP folder holds {CONFIG_FILE} and {_WEIGHT_FILES[0]}."


@dataclass(frozen=True)
class Checkpoint:
    model: Any
    preprocess: Callable[[Any], Any]
    """Converts a PIL image to the image encoder's input."""
    tokenizer: Callable[[list[str]], Any]
    digest: str
    """A hash of the weights, the architecture and the preprocessing. It does not depend on where they are stored."""


@dataclass(frozen=True)
class _Source:
    name: str
    """The model name to pass to open_clip."""
    weights: Path
    architecture: dict[str, Any]
    preprocessing: dict[str, Any]


def load_checkpoint(spec: str | Path) -> Checkpoint:
    """Load the model that `spec` names: a folder, `hf-hub:ORG/REPO`, `NAME:TAG` or `NAME:FILE`."""
    if (folder := folder_of(spec)) is not None:
        source = _in_folder(folder)
    else:
        source = _on_hub(str(spec)) if str(spec).startswith(HUB_PREFIX) else _by_name(str(spec))
    try:
        return _loaded(source)
    except ImportError as error:
        raise InputError(
            f"The model {spec} needs a package that is missing ({_brief(error)}). Install that package."
        ) from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{source.weights} is damaged, or is a pickle of more than tensors, which could run code when loaded. "
            "Save the model's state_dict as safetensors."
        ) from None
    except Exception as error:  # torch, timm, safetensors and open_clip each have errors of their own
        raise InputError(
            f"Cannot load the model {spec} from {source.weights} ({_brief(error)}). Check that the file is whole, "
            "and that it belongs to this architecture."
        ) from error


def folder_of(spec: str | Path) -> Path | None:
    """The folder that `spec` refers to, which need not exist. None if `spec` is a model name."""
    text = str(spec)
    path = Path(text.removeprefix("local-dir:")).expanduser()
    spelt_as_path = text.startswith(("local-dir:", ".", "~", "/"))
    return path if isinstance(spec, Path) or spelt_as_path or path.exists() else None


def _loaded(source: _Source) -> Checkpoint:
    import open_clip
    import torch
    from open_clip.transform import PreprocessCfg, image_transform_v2, merge_preprocess_dict

    # Open_clip configures a folder by itself. For a name, it only warns if the tag disagrees on QuickGELU, so force
    # that.
    by_name = not source.name.startswith("local-dir:")
    with torch.random.fork_rng(devices=[]):  # building layers must not advance the caller's random state
        model = open_clip.create_model(
            source.name,
            pretrained=str(source.weights) if by_name else None,
            force_quick_gelu=bool(source.architecture.get("quick_gelu")),
            require_pretrained=True,
            weights_only=True,
        )
    if not (hasattr(model, "encode_image") and hasattr(model, "logit_scale")):
        raise ValueError("it does not compare images with text")
    preprocessing = merge_preprocess_dict(open_clip.get_model_preprocess_cfg(model), source.preprocessing)
    preprocessing["size"] = open_clip.get_model_preprocess_cfg(model)["size"]
    with source.weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    settings = [preprocessing[key] for key in ("size", "mean", "std", "interpolation", "resize_mode")]
    digest.update(json.dumps([source.architecture, settings], sort_keys=True).encode())
    preprocess = image_transform_v2(PreprocessCfg(**preprocessing), is_train=False)
    return Checkpoint(model.eval(), preprocess, open_clip.get_tokenizer(source.name), digest.hexdigest())


def _in_folder(folder: Path) -> _Source:
    if not folder.is_dir():
        hint = "Give its folder, or the architecture with it as NAME:FILE." if folder.exists() else "Check the path."
        raise InputError(f"The grounder {folder} is not a folder. {hint}")
    if not (folder / CONFIG_FILE).is_file():
        other = " This looks like a transformers checkpoint." if (folder / "config.json").exists() else ""
        raise InputError(f"{folder} has no {CONFIG_FILE}.{other} {_FOLDER_HINT}")
    architecture = _architecture(folder / CONFIG_FILE)
    found = sorted(path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin", ".pth"))
    found = [folder / name for name in _WEIGHT_FILES if folder / name in found][:1] or found
    if not found:
        raise InputError(f"{folder} holds no weights, and a model with random ones would only guess. {_FOLDER_HINT}")
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {len(found)} weight files. Keep one, or name the right one {_WEIGHT_FILES[0]}."
        )
    return _Source(f"local-dir:{folder}", found[0], architecture, {})


def _on_hub(spec: str) -> _Source:
    """Download a Hub repository and load it as a folder.

    If loaded by name, the tokenizer may request files that the repository lacks.
    """
    repository = spec.removeprefix(HUB_PREFIX)
    config = _downloaded(spec, lambda: _hub_file(repository, CONFIG_FILE))
    if config is None:
        raise InputError(f"The Hub has no repository {repository} with an {CONFIG_FILE}. {GROUNDER_FORMS_HINT}")
    for name in _WEIGHT_FILES:
        if _downloaded(spec, partial(_hub_file, repository, name)) is not None:
            break
    if _architecture(config).get("text_cfg", {}).get("hf_tokenizer_name"):
        for name in _TOKENIZER_FILES:
            _downloaded(spec, partial(_hub_file, repository, name))
    return _in_folder(config.parent)


def _hub_file(repository: str, name: str) -> Path | None:
    """The local path of a repository's file, or None if the repository has no such file.

    A cached file needs no request, so robots can work offline.
    """
    import huggingface_hub as hub

    if (cached := hub.try_to_load_from_cache(repository, name)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    if name == CONFIG_FILE:
        print(f"Downloading the model {repository} from the Hugging Face Hub. This happens once.", file=sys.stderr)
    try:
        return Path(hub.hf_hub_download(repository, name))
    except hub.errors.HfHubHTTPError as error:
        if error.response.status_code != HTTPStatus.NOT_FOUND:
            raise
        return None


def _by_name(spec: str) -> _Source:
    import open_clip

    given, _, tag = spec.partition(":")
    names = {name.lower(): name for name in open_clip.list_models()}
    if (name := names.get(given.replace("/", "-").lower())) is None:
        close = [names[near] for near in difflib.get_close_matches(given.lower(), names, n=3)]
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise InputError(
            f"Unknown grounder {spec!r}: no folder, module or OpenCLIP model has that name.{hint} {GROUNDER_FORMS_HINT}"
        )
    architecture, tags = open_clip.get_model_config(name), open_clip.list_pretrained_tags_by_model(name)
    if not tag:
        raise InputError(
            f"{name} without a tag would have random weights. Give {name}:FILE, or {name}:TAG with one of: "
            f"{', '.join(tags) or 'none is published'}."
        )
    if published := open_clip.get_pretrained_cfg(name, tag):
        weights = Path(_downloaded(spec, lambda: open_clip.download_pretrained(published)))
        return _Source(
            name, weights, architecture | ({"quick_gelu": True} if published.get("quick_gelu") else {}), published
        )
    if not Path(tag).expanduser().is_file():
        raise InputError(f"{unknown(f'{name} tag', tag, tags)} Or give the path of a weight file.")
    return _Source(name, Path(tag).expanduser(), architecture, {})


def _architecture(config: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(config))["model_cfg"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{config} is not JSON with a model_cfg ({_brief(error)}). Restore it.") from None


def _downloaded(spec: str, download: Callable[[], T]) -> T:
    try:
        return download()
    except Exception as error:  # the Hub client raises its HTTP library's errors, which are not OSErrors
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise InputError(
            f"Cannot download the model {spec} ({_brief(cause)}). Check the name, the network and the free disk space. "
            "Without a network, fetch it elsewhere with `hf download ORG/REPO --local-dir FOLDER` and give that folder."
        ) from None


def _brief(error: Exception) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 300 else f"{text[:300]}..."
