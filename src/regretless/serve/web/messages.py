"""Read HTTP requests and build responses, in ASGI's terms."""

from collections.abc import Awaitable, Callable, Collection, MutableMapping
from typing import Any, NamedTuple

import orjson

from regretless.serve.requests import MOST_BYTES

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Header = tuple[bytes, bytes]

JSON: list[Header] = [(b"content-type", b"application/json")]
# What another origin's page could otherwise embed, as a script or an image.
PRIVATE: list[Header] = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Response(NamedTuple):
    status: int
    body: bytes
    headers: list[Header] = JSON


class Refusal(Exception):
    """A request that gets an error's status, and a message that names the cause."""

    def __init__(self, status: int, message: str, *headers: Header) -> None:
        body = orjson.dumps({"error": message.encode(errors="backslashreplace").decode()})
        self.response = Response(status, body, [*JSON, *PRIVATE, *headers])


async def read_object(receive: Receive, length: bytes | None, fields: Collection[str]) -> dict:
    """The body of a request, which must be a JSON object with no other than these fields."""
    if length is not None and len(length) > 6 and int(length[:20]) > MOST_BYTES:
        raise _too_large()
    message = await receive()
    body = message.get("body", b"")
    if message.get("more_body"):
        body = bytearray(body)
        while message.get("more_body") and len(body) <= MOST_BYTES:
            message = await receive()
            body += message.get("body", b"")
    if len(body) > MOST_BYTES:
        raise _too_large()
    if message["type"] != "http.request":
        raise Refusal(400, "the request was cut off; send it again")
    try:
        given = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise Refusal(400, _why_not_json(error)) from None
    if type(given) is not dict:
        raise Refusal(400, f"the body is no JSON object; give one with {', '.join(fields)}")
    for name in given:
        if name not in fields:
            raise Refusal(
                400, f"there is no field {name!r:.80}; the fields are {', '.join(fields)}"
            )
    return given


def _too_large() -> Refusal:
    return Refusal(413, f"the body is too large; the limit is {MOST_BYTES:,} bytes")


def _why_not_json(error: orjson.JSONDecodeError) -> str:
    place = f"at character {error.pos:,}"
    if error.doc[error.pos :].lstrip("-").startswith(("NaN", "Infinity")):
        return f"the body has NaN or Infinity {place}; give a finite number, or null in a context"
    if "depth" in error.msg or "recursion" in error.msg:
        return "the body is nested too deep; flatten it"
    return f"the body is not JSON ({error.msg}, {place}); send one JSON object"
