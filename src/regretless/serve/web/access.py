"""Who may use the server: programs that can reach it or have its token, and no foreign web page."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from functools import lru_cache

from regretless.core.errors import InputError
from regretless.serve.web.messages import Refusal

SHORTEST_TOKEN = 8

_ASK_FOR_TOKEN = (b"www-authenticate", b'Basic realm="regretless", charset="UTF-8"')


def checked_token(token: str | None) -> bytes | None:
    if token is None:
        return None
    if len(token) < SHORTEST_TOKEN or not token.isprintable() or token != token.strip():
        raise InputError(
            f"the token must be {SHORTEST_TOKEN} or more printable characters; make one with "
            'python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    return token.encode()


def is_loopback(host: str) -> bool:
    """Whether this name or address can only mean the same machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def check_access(headers: dict[bytes, bytes], token: bytes | None, is_page: bool) -> None:
    """Refuse a request that may not be answered. Any site may link to the page at `/`."""
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    is_foreign = origin is not None and origin.partition(b"://")[2].lower() != host.lower()
    if headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        is_foreign |= not is_page or headers.get(b"sec-fetch-dest") != b"document"
    if is_foreign:
        raise Refusal(403, "a web page of another origin may not use this; call it from a server")
    if token is None:
        # A foreign page would count as our own if its name were pointed at this machine.
        if not _names_this_machine(host):
            raise Refusal(403, "the Host is not localhost; use that, or give the server a token")
    elif not hmac.compare_digest(_credential(headers.get(b"authorization", b"")), token):
        message = "the token is missing or wrong; send the header Authorization: Bearer TOKEN"
        raise Refusal(401, message, _ASK_FOR_TOKEN)


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    text = host.decode("latin-1")
    name, _, port = text.rpartition(":")
    return is_loopback(name if name and port.isdigit() else text)


def _credential(authorization: bytes) -> bytes:
    """A bearer's token, or the password that a browser asked its user for."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""
