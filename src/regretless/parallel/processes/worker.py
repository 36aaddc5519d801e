"""The program of a worker process: take a function, then answer calls of it until the end.

It is run by its path and imports nothing of regretless, so that it starts at once and stays small.
Each reply is a pair: a result, and an exception or None.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import IO


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the function prints must stay out of the replies.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    function = None
    while True:
        try:
            request, result = pickle.loads(inbox.get()), None
            if function is None:
                function = request
            else:
                result = function(*request)
            reply = pickle.dumps((result, None))
        except Exception as error:  # noqa: BLE001
            reply = _packed_error(error)
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()


def _packed_error(error: Exception) -> bytes:
    """An exception that would not survive the journey goes as its traceback."""
    try:
        pickle.loads(reply := pickle.dumps((None, error)))
    except Exception:  # noqa: BLE001
        reply = pickle.dumps((None, RuntimeError("".join(traceback.format_exception(error)))))
    return reply


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        # The parent is gone, and no one waits for this call.
        if hasattr(os, "killpg"):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


if __name__ == "__main__":
    sys.path[:], sys.argv[1:] = sys.argv[1:], []
    serve()
