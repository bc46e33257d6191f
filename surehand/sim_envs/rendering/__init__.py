"""Drawing that both engines share: meshes, table tops and printed sheets."""
