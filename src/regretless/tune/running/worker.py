"""The program of an isolated worker: take a function, then answer calls of it until the end.

It is run by its path and imports nothing of regretless, so that it starts at once and stays small.
Each reply is a score, an error and a time.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import IO, Any


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the objective prints must stay out of the replies.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    try:
        attempt, reply = pickle.loads(inbox.get()), _packed(None, None, None)
    except Exception:  # noqa: BLE001
        reply = _packed(None, traceback.format_exc(), None)
    while True:
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()
        arguments = pickle.loads(inbox.get())
        reply = _packed(*attempt(arguments))


def _packed(score: Any, *rest: Any) -> bytes:
    try:
        return pickle.dumps((score.item() if hasattr(score, "item") else score, *rest))
    except Exception:  # noqa: BLE001
        return pickle.dumps((repr(score), *rest))


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        # The tuner is gone, and no one waits for this trial.
        if hasattr(os, "killpg"):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


if __name__ == "__main__":
    sys.path[:], sys.argv[1:] = sys.argv[1:], []
    serve()
