"""Each piece of state has one owner, and nothing else assigns to it."""

import ast
import re

import pytest
from folders import ROOT

SOURCE = ROOT / "surehand"
OWNED = {
    "perception/belief/": r"(belief|voxels|track|held|target)[.\[]",
    "controller/episode.py": r"(episode|fork|branch|ledger)\.",
}


def assigned(path):
    """The text of every attribute or item that a file assigns or deletes."""
    nodes = ast.walk(ast.parse(path.read_text()))
    targets = (node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript))
    return [ast.unparse(node) for node in targets if not isinstance(node.ctx, ast.Load)]


@pytest.mark.parametrize("owner", OWNED)
def test_only_the_owner_writes(owner):
    packages = ("perception", "skills", "controller", "evaluation", "training", "bridges/mcp", "cli")
    paths = [SOURCE / "sim_envs/gym_env.py", *(path for name in packages for path in (SOURCE / name).rglob("*.py"))]
    writes = [(path, text) for path in paths for text in assigned(path) if re.search(rf"\b{OWNED[owner]}", text)]
    assert writes
    assert [(path.name, text) for path, text in writes if owner not in path.as_posix()] == []
