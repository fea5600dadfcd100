"""Answering a request again when SQLite was busy.

Prefect answers 503 when two of its transactions collide, and leaves the retry to the caller.
Its Python client sleeps for seconds first, and its UI loses the click.
"""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.2, 0.5, 0.5, 1, 1, 2)
BUSY = 503


@dataclass(frozen=True)
class Retrying:
    """ASGI middleware. A request that is answered 503 was rolled back, so it can be made again."""

    app: Callable[[Message, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await self.app(scope, receive, send)
            return
        body = [await receive()]
        while body[-1].get("more_body"):
            body.append(await receive())
        for pause_s in PAUSES_S:
            if await self._answer_unless_busy(scope, _replay(body, receive), send):
                return
            await asyncio.sleep(pause_s)
        await self.app(scope, _replay(body, receive), send)

    async def _answer_unless_busy(self, scope: Message, receive: Receive, send: Send) -> bool:
        is_busy = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == BUSY
            if not is_busy:
                await send(message)

        try:
            await self.app(dict(scope), receive, send_unless_busy)
        except Exception:
            if not is_busy:  # Starlette raises an error again once it has answered it
                raise
        return not is_busy


def _replay(body: list[Message], receive: Receive) -> Receive:
    left = list(body)

    async def replay() -> Message:
        return left.pop(0) if left else await receive()

    return replay
