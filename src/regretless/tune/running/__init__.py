"""Run trials: in turn, on an executor, in processes that can be killed, or as programs."""
