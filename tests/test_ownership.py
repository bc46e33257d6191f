"""Each piece of state has one owner, and nothing else assigns to it."""

import ast

import pytest
from folders import ROOT

SOURCE = ROOT / "surehand"
OWNED = {
    "perception/belief/": {"belief", "voxels", "track", "held", "target"},
    "controller/episode.py": {"episode", "branch", "ledger"},
}


def assigned(path):
    """Every attribute or item that a file assigns or deletes."""
    nodes = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute | ast.Subscript))
    return [node for node in nodes if not isinstance(node.ctx, ast.Load)]


def holders(node):
    """For `a.b[i].c`, the names a and b."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
        yield getattr(node, "attr", None) or getattr(node, "id", None)


@pytest.mark.parametrize("owner", OWNED)
def test_only_the_owner_writes(owner):
    packages = ("perception", "skills", "controller", "evaluation", "training", "bridges/mcp", "cli")
    paths = [SOURCE / "sim_envs/gym_env.py", *(path for name in packages for path in (SOURCE / name).rglob("*.py"))]
    writes = [(path, node) for path in paths for node in assigned(path) if OWNED[owner] & set(holders(node))]
    assert writes
    assert [(path.name, ast.unparse(node)) for path, node in writes if owner not in path.as_posix()] == []
