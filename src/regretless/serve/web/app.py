"""The ASGI application: a `Decider`'s two calls, its status, and the dashboard."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files

import orjson

from regretless.core.errors import InputError
from regretless.logs.store.database import StoreError
from regretless.serve.decider import Decider
from regretless.serve.monitoring import Range, Watch, checked_terms
from regretless.serve.requests import UnknownDecision, checked_feedback
from regretless.serve.web import metrics
from regretless.serve.web.access import check_access, checked_token
from regretless.serve.web.batches import Batcher
from regretless.serve.web.messages import (
    JSON,
    PRIVATE,
    Message,
    Receive,
    Refusal,
    Response,
    Send,
    read_object,
)

_IDLE_SECONDS = 0.1  # between rounds of upkeep
_PAGE_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_FILES = {
    "/": ("dashboard.html", b"text/html"),
    "/dashboard.js": ("dashboard.js", b"text/javascript"),
    "/dashboard.css": ("dashboard.css", b"text/css"),
    "/openapi.json": ("openapi.json", b"application/json"),
}


class DecisionApp:
    """Serves a `Decider` under any ASGI server, and closes it when that shuts down.

    Without a `token`, it answers only requests that are addressed to localhost. `level` and
    `reward_range` are those of `monitor`, for `/status` and the dashboard.
    """

    def __init__(
        self,
        decider: Decider,
        *,
        token: str | None = None,
        level: float = 0.95,
        reward_range: Range | None = None,
    ) -> None:
        self._decider, self._token = decider, checked_token(token)
        self._level, self._range = checked_terms(level, reward_range)
        self._batcher = Batcher(decider)
        self._refused: Counter[int] = Counter()
        self._posts: dict[str, Callable[[Receive, bytes | None], Awaitable[Response]]] = {
            "/decide": self._decide,
            "/reward": self._reward,
        }
        self._gets = {"/status": self._status, "/metrics": self._metrics, "/healthz": self._health}
        self._files = {path: _file(*file) for path, file in _FILES.items()}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._live(receive, send) if scope["type"] == "lifespan" else None
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        try:
            headers = dict(scope["headers"])
            if path != "/healthz":  # which tells nothing, and which a load balancer must reach
                check_access(headers, self._token, path == "/")
            if scope["method"] == "POST" and (post := self._posts.get(path)):
                response = await post(receive, headers.get(b"content-length"))
            else:
                response = self._get(scope["method"], path)
        except (Refusal, InputError) as error:
            response = _refusal(error).response
            self._refused[response.status] += 1
        status, body, sent = response
        sent = [*sent, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})

    async def _decide(self, receive: Receive, length: bytes | None) -> Response:
        given = await read_object(receive, length, ("context", "allowed", "k", "key"))
        k = _not_a_flag("k", given.get("k"))
        k = None if k == 1 else k
        draft = self._decider.draw(given.get("context"), given.get("allowed"), k, given.get("key"))
        await self._batcher.store_decision(draft)
        return Response(200, orjson.dumps(draft.decision))

    async def _reward(self, receive: Receive, length: bytes | None) -> Response:
        given = await read_object(receive, length, ("id", "reward", "slot"))
        if not isinstance(given.get("id"), str):
            raise InputError(f"id is {given.get('id')!r:.80}; give the text that /decide returned")
        slot = _not_a_flag("slot", given.get("slot"))
        feedback = checked_feedback(given["id"], _not_a_flag("reward", given.get("reward")), slot)
        return Response(200, orjson.dumps({"status": await self._batcher.store_reward(feedback)}))

    def _get(self, method: str, path: str) -> Response:
        if path in self._posts:
            raise Refusal(405, f"{path} takes POST, with a JSON body", (b"allow", b"POST"))
        if path not in self._files and path not in self._gets:
            raise Refusal(404, "there is no such path; /openapi.json lists them")
        if method not in ("GET", "HEAD"):
            raise Refusal(405, f"{path} takes GET", (b"allow", b"GET, HEAD"))
        return self._files.get(path) or self._gets[path]()

    def _watch(self) -> Watch:
        try:
            return self._decider.status(level=self._level, reward_range=self._range)
        except StoreError:
            raise
        except InputError as error:  # one reward outside the range must not blank the dashboard
            watch = self._decider.status(level=self._level)
            return replace(watch, notes=(*watch.notes, f"The gain is not exact: {error}."))

    def _status(self) -> Response:
        return Response(200, orjson.dumps(self._watch().record()), [*JSON, *PRIVATE])

    def _metrics(self) -> Response:
        text = metrics.exposition(self._watch(), self._refused, self._batcher.latencies)
        return Response(200, text.encode(), [metrics.CONTENT_TYPE, *PRIVATE])

    def _health(self) -> Response:
        try:
            self._decider.check_store(writing=self._batcher.is_failing)
            self._batcher.is_failing = False
        except StoreError:
            raise Refusal(503, "the store cannot be used; see the server's log") from None
        return Response(200, b'{"status":"ok"}', [*JSON, *PRIVATE])

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        upkeep = asyncio.create_task(self._keep_up())
        await send({"type": "lifespan.startup.complete"})
        await receive()  # the server has answered its last request by now
        upkeep.cancel()
        self._decider.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(0 if self._decider.keep_up() else _IDLE_SECONDS)


def _file(name: str, kind: bytes) -> Response:
    body = files(__package__).joinpath(name).read_bytes()
    body = body.replace(b"{version}", version("regretless").encode())
    headers = [(b"content-type", kind + b"; charset=utf-8"), *PRIVATE]
    return Response(200, body, [*headers, (b"content-security-policy", _PAGE_POLICY)])


def _refusal(error: Refusal | InputError) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, StoreError):
        return Refusal(503, str(error), (b"retry-after", b"1"))
    return Refusal(404 if isinstance(error, UnknownDecision) else 400, str(error))


def _not_a_flag(name: str, value: object) -> object:
    if type(value) is bool:
        raise InputError(f"{name} is {str(value).lower()}; give a number")
    return value
