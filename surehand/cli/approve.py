"""`surehand approve`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(kw_only=True)
class Approve:
    """Open the console from which a person arms, stops and approves a running `serve mcp`."""

    socket: Path | None = None
    """The server's socket. Give it if the server was started with --socket, or if several servers are running."""

    def execute(self) -> int:
        from surehand.bridges.mcp.terminal import attend

        attend(self.socket)
        return 0
