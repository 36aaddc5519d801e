import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys
import regretless as rl

rl.read_log(sys.argv[1])
if not os.fork():
    signal.alarm(20)
    try:
        print(len(rl.read_log(sys.argv[1])), "rows", flush=True)
    except rl.InputError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_reads_a_log_or_says_why_it_cannot(saved):
    path = saved("x,action,reward\n1,a,1\n2,b,0\n")
    said = subprocess.check_output([sys.executable, "-c", PROGRAM, path], text=True)
    assert "2 rows" in said or 'get_context("spawn")' in said
