"""Live events. Each says only what has changed; a page then asks the API, so a missed event loses nothing."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

BACKLOG = 256


class Events:
    def __init__(self) -> None:
        self._listeners: dict[asyncio.Queue[dict[str, object]], asyncio.AbstractEventLoop] = {}

    def publish(self, event: dict[str, object]) -> None:
        """Safe from any thread, and never waits for a slow listener."""
        for queue, loop in self._listeners.copy().items():
            loop.call_soon_threadsafe(_offer, queue, event)

    async def stream(self, socket: WebSocket, is_signed_in: Callable[[], bool]) -> None:
        queue: asyncio.Queue[dict[str, object]] = asyncio.Queue(BACKLOG)

        async def forward() -> None:
            with suppress(WebSocketDisconnect, RuntimeError):
                while (event := await queue.get()) and is_signed_in():
                    await socket.send_json(event)
                await socket.close()

        self._listeners[queue] = asyncio.get_running_loop()
        try:
            await socket.accept()
            sender = asyncio.create_task(forward())
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass
            sender.cancel()
        finally:
            del self._listeners[queue]


def _offer(queue: asyncio.Queue[dict[str, object]], event: dict[str, object]) -> None:
    if queue.full():
        queue.get_nowait()
    queue.put_nowait(event)
