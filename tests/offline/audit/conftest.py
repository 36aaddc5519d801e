import numpy as np
import pytest

import regretless as rl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def judged():
    """The judgement of always taking one action, by default the first."""

    def judge(table, policy=None, **options):
        log = rl.read_log(table, **options)
        return rl.evaluate(log, policy=log.action_labels[0] if policy is None else policy).judgement

    return judge


@pytest.fixture(scope="session")
def refusal():
    """The message with which `improve` stops on a table that reads without one."""

    def refuse(table, **options):
        log = rl.read_log(table, **options)
        with pytest.raises(rl.InputError) as stop:
            rl.improve(log)
        return str(stop.value)

    return refuse
