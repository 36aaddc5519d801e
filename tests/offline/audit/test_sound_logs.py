from dataclasses import replace

import numpy as np
import pytest
from offline import worlds

import regretless as rl
from regretless.offline.audit.checks import audit


@pytest.mark.parametrize("name", ["machines", "placebo", "offers"])
def test_a_sound_log_is_left_as_it_is(name):
    world = replace(worlds.WORLDS[name](), episodes=500)
    for seed in range(4):
        table = world.sample(np.random.default_rng(seed))[0]
        for rows in (table, table.drop("propensity")):
            log = rl.read_log(rows, categorical=world.categorical)
            assert audit(log)(log).audit == ()


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("starbucks/train.csv.gz", {"reward": "purchase", "action": "Promotion"}),
        ("human_mazes/steps.csv.gz", {}),
        (
            "hillstrom/hillstrom.csv.gz",
            {"reward": "spend", "action": "segment", "outcomes": ["visit", "conversion"]},
        ),
        (
            "open_bandit/random_men.csv.gz",
            {"reward": "click", "action": "item_id", "propensity": "propensity_score"},
        ),
    ],
)
def test_public_logs_are_left_as_they_are(file, options, public_data):
    log = rl.read_log(public_data / file, **options)
    assert audit(log)(log).audit == ()
