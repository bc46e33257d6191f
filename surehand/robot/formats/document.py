"""Reads the YAML, JSON and XML files of calibration tools into the same nested dictionaries."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from surehand.errors import InputError
from surehand.files import MAX_JSON_BYTES, read_text
from surehand.robot.poses import Array

VERSION_KEY, VERSION = "surehand_version", 1
MAX_NESTING = 4  # levels below the top that are searched
Tree = dict[str, Any]
"""Keys are normalised by `plain`. Numbers stay text, because YAML 1.1 misreads 1e-05 as text and 010 as eight."""


def read_document(path: Path) -> Tree:
    """Return the file's top-level mapping. If the file holds several dumped messages, return the first."""
    text = re.sub(r"(?m)^(```\w* *|[ \t]*//.*)$", "", read_text(path, MAX_JSON_BYTES).replace("\u00a0", " ")).strip(
        "\n"
    )
    try:
        tree = _parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
        raise InputError(f"{path} is not valid YAML, JSON or XML: {problem}. Correct it, or save it again.") from None
    if not isinstance(tree, dict) or not tree:
        raise InputError(f"{path} holds no keys with values. Give a calibration file in YAML, JSON or XML.")
    if stated := re.search(rf"{VERSION_KEY}\W+(\d+)", text):  # a key, or a comment
        check_version(path, float(stated[1]))
    return tree


def check_version(path: Path, stated: float) -> None:
    if stated > VERSION:
        raise InputError(f"{path} has format {stated:g}; this Surehand reads {VERSION}. Upgrade Surehand.")


def plain(name: object) -> str:
    """Normalise a key: `camera_matrix`, `cameraMatrix` and `Camera Matrix` all become `cameramatrix`."""
    return re.sub(r"[\s_-]", "", str(name)).lower()


def first(tree: Tree, names: Iterable[str]) -> str | None:
    """Return the first of these keys that the tree has."""
    return next((name for name in names if plain(name) in tree), None)


def leaves(tree: Tree, prefix: str = "", depth: int = MAX_NESTING) -> Iterator[tuple[str, Any]]:
    """Yield every value that is not a mapping, with its dotted path. A `{rows, cols, data}` matrix is one value."""
    for key, value in tree.items():
        if isinstance(value, dict) and "data" in value:
            yield prefix + key, value["data"]
        elif not isinstance(value, dict):
            yield prefix + key, value
        elif depth:
            yield from leaves(value, f"{prefix}{key}.", depth - 1)


def numbers(tree: Tree, name: str, counts: tuple[int, ...] = ()) -> Array:
    """Return a key's finite numbers as a flat array, from a scalar, nested lists or `{rows, cols, data}`."""
    if plain(name) not in tree:
        raise InputError(f"{name} is missing. Add it.")
    value = tree[plain(name)]
    value = value.get("data", value) if isinstance(value, dict) else value
    try:
        cells = np.ravel(value.split() if isinstance(value, str) else value)
        found = np.array([float(cell.replace("\u2212", "-")) for cell in cells])
    except (ValueError, AttributeError):
        found = np.array([np.nan])
    if not np.isfinite(found).all():
        raise InputError(f"{name} must hold finite numbers such as 0.5, with no units, not {str(value)[:80]}.")
    if counts and len(found) not in counts:
        raise InputError(
            f"{name} holds {len(found)} numbers, not {' or '.join(map(str, counts))}. Write decimals with a point."
        )
    return found


def _parse(text: str) -> Any:
    if len(cells := re.sub(r"(?m)#.*|[,;]", " ", text).split()) == 9 and not re.search(r"[^\d.eE+-]", "".join(cells)):
        return {"k": cells}  # a bare 3x3 matrix, as `numpy.savetxt` writes it
    if text.lstrip().startswith("<"):
        return _element(ElementTree.fromstring(text.lstrip()))
    if text.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError):  # a printed Python dict or a trailing comma is still YAML
            tree = json.loads(text, object_pairs_hook=_mapping, parse_float=str, parse_int=str, parse_constant=str)
            return {"list": tree} if isinstance(tree, list) else tree
    # OpenCV 4's first line, %YAML:1.0, is not YAML; nor is the warning that `ros2 topic echo` often starts with.
    text = re.sub(r"(?m)^(%YAML|A message was lost|\s*total count).*", "", text).expandtabs(4)
    return next((tree for tree in yaml.load_all(text, _Loader) if isinstance(tree, dict)), None)


def _mapping(pairs: Iterable[tuple[Any, Any]]) -> Tree:
    tree = {}
    for key, value in pairs:
        if plain(key) in tree:
            raise InputError(f"The key {key!r} is given twice. Keep one.")
        tree[plain(key)] = value
    return tree


def _element(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip().strip('"')
    if all(child.tag == "_" for child in element):  # OpenCV's sequences
        return [_element(child) for child in element]
    return _mapping((child.tag, _element(child)) for child in element)


class _Loader(yaml.BaseLoader):
    """Ignores tags such as `!!opencv-matrix`, and so builds nothing but text, lists and dicts."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _mapping(self.construct_pairs(node, deep))
