"""An OpenAI-style model on loopback that answers "Say N" with N after a fixed delay, and counts its calls."""

import asyncio
import re
import sys
import time

from aiohttp import web

LATENCY_SECONDS = 0.2
call_times: list[float] = []


async def answer(request: web.Request) -> web.Response:
    call_times.append(time.time())
    body = await request.json()
    await asyncio.sleep(LATENCY_SECONDS)
    asked = re.search(r"Say (\d+)", str(body["messages"]))
    message = {"role": "assistant", "content": asked[1] if asked else "?"}
    return web.json_response(
        {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12},
        }
    )


async def take_counts(_: web.Request) -> web.Response:
    counts = {"calls": len(call_times), "first": min(call_times, default=None)}
    call_times.clear()
    return web.json_response(counts)


if __name__ == "__main__":
    LATENCY_SECONDS = float(sys.argv[2])
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", answer), web.get("/counts", take_counts)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None, backlog=1024)
