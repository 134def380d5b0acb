"""An agent under uvicorn, traced by one product, which `benchmarks.servers` puts under load.

python -m benchmarks.served_agent PRODUCT SINK CLIENT PORT MODEL_S
"""

import asyncio
import functools
import gc
import json
import random
import sys
import time
from contextvars import ContextVar
from typing import Any

import uvicorn

from benchmarks import products
from benchmarks.replay import completion
from benchmarks.workloads import Run, transcripts

TICK_S = 0.005
WARM_UP_RUNS = 20
Message = dict[str, Any]

scripted: ContextVar[Any] = ContextVar("scripted")  # what the next model or tool call gives


@functools.cache
def _airline_runs() -> list[Run]:
    return transcripts()


class ServedAgent:
    """Each request to `/run` replays one transcript. The other paths give the measurements."""

    def __init__(self, product: products.Product, client: str, model_s: float) -> None:
        self._product, self._model_s = product, model_s
        self._runs = _airline_runs()
        self._random = random.Random(0)
        self._started = self._turns = self._calls = 0
        self._is_draining = False
        self._lags: list[float] = []
        self._ticker: asyncio.Task[None] | None = None

        async def agent(task: int) -> Any:
            return await self._replay(task)

        async def tool(**arguments: Any) -> Any:
            return scripted.get()

        async def call_model(messages: list[Message]) -> Any:
            json.dumps(messages)  # as any client must
            return json.loads(await self._model_reply())

        self._agent, self._tool = product.agent(agent), product.tool(tool)
        self._model = self._sdk_model() if client == "wrap" else product.llm(call_model)

    async def app(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["path"] == "/run":
            self._started += 1
            answer = await self._agent(self._started)
            self._calls += 1
        elif scope["path"] == "/warm":
            answer = await self._warm_up()
        elif scope["path"] == "/mark":
            answer = self._mark()
        elif scope["path"] == "/drain":
            answer = self._is_draining = True
        else:
            self._product.flush()
            answer = self._calls
        body = json.dumps(answer).encode()
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _warm_up(self) -> None:
        """Finish a few runs at once, so that what a product loads on first use is loaded."""
        model_s, self._model_s = self._model_s, 0
        for _ in range(WARM_UP_RUNS):
            self._started += 1
            await self._agent(self._started)
            self._calls += 1
        self._product.flush()
        gc.collect()  # which so much loading would soon bring on
        self._model_s = model_s

    def _mark(self) -> dict[str, float]:
        """The counts so far, and the loop's lag since the last mark."""
        self._ticker = self._ticker or asyncio.create_task(self._tick())
        lags, self._lags = sorted(self._lags) or [0.0], []
        return {
            "time": time.monotonic(),
            "cpu": time.process_time(),
            "turns": self._turns,
            "collections": gc.get_stats()[-1]["collections"],
            "worst": lags[-1],
            "p99": lags[len(lags) * 99 // 100],
        }

    async def _tick(self) -> None:
        while True:
            due = time.monotonic() + TICK_S
            await asyncio.sleep(TICK_S)
            self._lags.append(time.monotonic() - due)

    async def _model_reply(self) -> bytes:
        await asyncio.sleep(self._model_s * self._random.uniform(0.5, 1.5))
        return json.dumps(scripted.get()).encode()

    def _sdk_model(self) -> Any:
        import httpx2
        import openai

        async def respond(request: Any) -> Any:
            headers = {"content-type": "application/json"}
            return httpx2.Response(200, headers=headers, content=await self._model_reply())

        http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
        client = openai.AsyncOpenAI(
            api_key="x", base_url="http://127.0.0.1/v1", http_client=http_client
        )
        assert self._product.wrap
        client = self._product.wrap(client)
        return lambda messages: client.chat.completions.create(model="gpt-4o", messages=messages)

    async def _replay(self, task: int) -> Any:
        copy, index = divmod(task, len(self._runs))
        history: list[Message] = []
        asked: list[Message] = []
        answer = None
        for message in self._runs[index]["messages"]:
            if message["role"] != "system" and message["content"]:
                # So that no cache knows the text from an earlier request.
                message = {**message, "content": message["content"] + " " * copy}
            if message["role"] == "assistant":
                if self._is_draining:
                    break
                scripted.set(completion(message, len(history)))
                await self._model(history)
                self._turns += 1
                self._calls += 1
                asked, answer = list(message.get("tool_calls", ())), message["content"]
            elif message["role"] == "tool" and asked:
                scripted.set(message["content"])
                await self._tool(**json.loads(asked.pop(0)["function"]["arguments"]))
                self._calls += 1
            history.append(message)
        return answer


def main(name: str, sink: str, client: str, port: str, model_s: str) -> None:
    _airline_runs()
    gc.collect()
    gc.freeze()  # the transcripts are no product's garbage, while the modules that it loads are
    served = ServedAgent(products.load(name, sink), client, float(model_s))
    uvicorn.run(
        served.app,
        port=int(port),
        interface="asgi3",
        loop="asyncio",
        http="h11",
        lifespan="off",
        log_level="warning",
        timeout_keep_alive=600,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
