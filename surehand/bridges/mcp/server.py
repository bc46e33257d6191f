"""Serves a session with the official SDK. Calls run on their own thread, so `stop` and cancellation get through."""

import base64
import threading
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext

from surehand.bridges.mcp.catalog import MAX_TEXT_LENGTH, REQUEST_ID, Entry
from surehand.bridges.mcp.report import Reply
from surehand.bridges.mcp.requests import Requests
from surehand.bridges.mcp.session import Session
from surehand.errors import InputError, unknown
from surehand.version import __version__

POLL_INTERVAL = 0.01  # seconds between checks that a call has ended
HEARTBEAT_INTERVAL = 2.0  # seconds between progress notifications, which keep some hosts from timing out
AWAITING_APPROVAL = "waiting for the person at the robot's console"


def build(session: Session) -> Server[Any]:
    handler = _Handler(session)
    return Server(
        "surehand",
        version=__version__,
        instructions=session.instructions,
        on_list_tools=handler.list_tools,
        on_call_tool=handler.call_tool,
    )


class _Handler:
    def __init__(self, session: Session) -> None:
        self._session, self._requests = session, Requests()
        self._worker = ThreadPoolExecutor(1, "surehand-episode")
        self._running: Future[Reply] | None = None

    async def list_tools(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(entry) for entry in self._session.entries.values()])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            return _result(await self._reply(context, params.name, dict(params.arguments or {})))
        except InputError as error:
            return _result(Reply.of("error", str(error)))

    async def _reply(self, context: ServerRequestContext[Any], name: str, arguments: dict[str, Any]) -> Reply:
        if name == "stop":  # never refused, whatever its arguments and id
            return await _awaited(self._stop("the agent called stop"))
        if (entry := self._session.entries.get(name)) is None:
            raise unknown("tool", name[:64], self._session.entries)
        message_id = ("message", context.request_id)
        ids = [message_id, *_argument_ids(arguments)] if entry.has_id else []
        arguments = entry.decoded(arguments)
        earlier = self._requests.earlier(ids, name, arguments)
        if earlier is None and self._running is not None and not self._running.done():
            # The call is not queued, because the agent chose it from a belief that the running call is changing.
            return Reply.of("refused", "Another call is still running. Wait for its result, or call stop.")
        if earlier is None:
            self._running = self._worker.submit(self._session.call, entry, arguments)
        work = earlier or self._running
        assert work is not None
        self._requests.remember(ids, name, arguments, work)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._heartbeat, context)
                await _awaited(work)
                group.cancel_scope.cancel()
        finally:
            self._requests.forget(message_id, work)  # JSON-RPC lets a client reuse the id of an answered request
            if entry.moves and not work.done():
                self._stop("its request was cancelled, or the client was lost")
        reply = work.result()
        return reply if earlier is None else replace(reply, facts=reply.facts | {"repeated": True})

    def _stop(self, why: str) -> Future[Reply]:
        """Disarm and halt the robot. The halt runs on a thread, because a connected robot may be slow to answer."""
        interlock, stopped = self._session.interlock, Future[Reply]()
        interlock.bar(why)

        def halt() -> None:
            try:
                interlock.guard.stop()
                status, message = "stopped", "The arm has halted, and keeps its grip."
            except Exception as error:
                status, message = "fault", f"The stop may not have reached the robot ({error}). Tell the user at once."
                interlock.console.say(f"THE STOP MAY NOT HAVE REACHED THE ROBOT: {error}")
            stopped.set_result(Reply({"status": status, "message": f"{message} {interlock.refusal}", "armed": False}))

        threading.Thread(target=halt).start()
        return stopped

    async def _heartbeat(self, context: ServerRequestContext[Any]) -> None:
        beats = 0
        while True:
            await anyio.sleep(HEARTBEAT_INTERVAL)
            beats, asking = beats + 1, self._session.interlock.console.asking
            await context.session.report_progress(beats, message=AWAITING_APPROVAL if asking else self._session.doing)


async def _awaited(work: Future[Reply]) -> Reply:
    while not work.done():
        await anyio.sleep(POLL_INTERVAL)
    return work.result()


def _argument_ids(arguments: dict[str, Any]) -> list[Hashable]:
    """Remove the agent's `request_id` from the arguments, and return it in a list, which is empty without one."""
    own = arguments.pop(REQUEST_ID, None)
    if own is not None and not (type(own) in (str, int) and len(str(own)) <= MAX_TEXT_LENGTH):
        raise InputError(f"{REQUEST_ID} must be a text of up to {MAX_TEXT_LENGTH} characters.")
    return [] if own in (None, "") else [("argument", str(own))]


def _tool(entry: Entry) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=entry.effect == "read",
        destructive_hint=entry.effect == "irreversible",
        idempotent_hint=not entry.has_id,
        open_world_hint=entry.moves,
    )
    return types.Tool(name=entry.name, description=entry.description, input_schema=entry.schema(), annotations=hints)


def _result(reply: Reply) -> types.CallToolResult:
    content: list[Any] = [types.TextContent(type="text", text=reply.text())]
    for legend, jpeg in reply.images.items():
        content.append(types.TextContent(type="text", text=legend))
        content.append(types.ImageContent(type="image", data=base64.b64encode(jpeg).decode(), mime_type="image/jpeg"))
    return types.CallToolResult(content=content, structured_content=reply.facts, is_error=reply.failed)
