"""The report of the main job says what its result holds, in words that a stranger can read."""

import json
import math
import re
import shutil
from dataclasses import fields, replace
from functools import cache
from html import unescape

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline import rich_worlds
from rich.console import Console

import regretless as rl
from regretless.report.offline import record, summary, terminal

ROWS = 3_000


def mailing():
    """An even test of three arms. A letter suits women, and a call suits the others."""
    rng = np.random.default_rng(0)
    womens, arm = rng.integers(2, size=ROWS), rng.choice(["call", "letter", "none"], ROWS)
    spend = 2.0 * (arm == np.where(womens, "letter", "call")) + rng.normal(size=ROWS)
    complaints = (arm == "call") + rng.normal(size=ROWS)
    columns = {"womens": womens, "age": rng.normal(40, 9, ROWS), "arm": arm}
    return pl.DataFrame(columns | {"spend": spend, "complaints": complaints})


def mailed(table=None, **reading):
    table = mailing() if table is None else table
    return rl.read_log(table, action="arm", reward="spend", outcomes=["complaints"], **reading)


def two_stages():
    rng = np.random.default_rng(0)
    first, second, responds = rng.random((3, ROWS)) < 0.5
    rewards = first + np.where(responds, -1, 1) * second + rng.normal(size=ROWS)
    stages = [
        {"responds": "not yet", "action": np.where(first, "drug", "talk"), "reward": 0.0},
        {
            "responds": np.where(responds, "well", "badly"),
            "action": np.where(second, "add", "stay"),
            "reward": rewards,
        },
    ]
    tables = (
        pl.DataFrame({"episode": np.arange(ROWS), "step": step} | stage)
        for step, stage in enumerate(stages)
    )
    return rl.improve(rl.read_log(pl.concat(tables), ends="terminal"), discount=1)


def numbered():
    table = mailing().with_columns(arm=pl.col("arm").rank("dense"))
    return rl.improve(mailed(table, minimize=True))


RESULTS = {
    "plain": lambda: rl.improve(mailed()),
    "tree": lambda: rl.improve(mailed(), depth=2, baseline="none", costs={"call": 0.5}, budget=0.3),
    "logged": lambda: rl.evaluate(mailed()),
    "given": lambda: rl.evaluate(mailed(), policy="none"),
    "tiny": lambda: rl.improve(rl.read_log({"action": ["a", "b"], "reward": [1, 2]})),
    "numbered": numbered,
    "long labels": lambda: rl.improve(mailed(mailing().with_columns(pl.col("arm") + "w" * 90))),
    "stages": two_stages,
    "amounts": lambda: rich_worlds.prices(np.random.default_rng(0), ROWS).improve(),
    "lists": lambda: rich_worlds.lists(np.random.default_rng(0), ROWS, 20).improve(),
}


@cache
def result_of(name):
    return RESULTS[name]()


def text_of(html):
    body = re.sub(r"<(style|title)>.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split()).replace(" :", ":")


def on_screen(result):
    console = Console(width=200, color_system=None)
    with console.capture() as screen:
        console.print(terminal.render(summary.report(result), {}))
    return " ".join(screen.get().split())


def everywhere(result):
    return text_of(result.to_html()), text_of(result._repr_html_()), on_screen(result)


def numbers_in(text):
    return [float(x.replace(",", "")) for x in re.findall(r"[-+]?\d[\d,]*\.?\d*", text)]


@pytest.mark.parametrize("name", RESULTS)
def test_each_form_has_the_headline_the_direction_the_whole_state_and_the_audit(name):
    result = result_of(name)
    result = replace(result, setting=replace(result.setting, audit=("Rows were <sorted>.",)))
    written = json.loads(json.dumps(record.render(result), allow_nan=False))
    assert written["audit"] == ["Rows were <sorted>."]
    for text in everywhere(result):
        assert text.startswith(written["headline"])
        assert ("Less is better" if result.setting.minimize else "More is better") in text
        assert all(part in text for part in (*result.columns.state, *result.notes, *result.audit))
        assert not re.search(r"\.\d{7}|\bnan\b|\binf\b|None", text)


def test_json_has_every_field():
    result = result_of("tree")
    written = record.render(result)
    assert {field.name for field in fields(result)} - {"setting"} <= set(written)
    assert written["policy"]["sql"] == result.policy.to_sql()
    assert written["curve"] == result.curve.to_dicts()
    assert written["actions"]["call"] == vars(result.actions["call"])


def test_the_headline_gives_the_worth_of_a_decision_and_of_the_log():
    result = result_of("plain")
    headline = record.render(result)["headline"]
    assert headline.startswith("Switch to the new policy") and "raises spend by" in headline
    each, level, low, high, total, rows = numbers_in(headline)
    assert [each, low, high] == pytest.approx([*vars(result.gain).values()], abs=0.001)
    assert (level, rows) == (95, ROWS) and total == pytest.approx(each * ROWS, rel=0.05)


def test_an_unclear_total_is_given_as_a_range():
    result = replace(result_of("plain"), gain=rl.Estimate(0.1, -0.2, 0.4))
    assert record.render(result)["headline"].endswith("about -600 to +1,200 over 3,000 decisions.")


def test_a_reward_to_lower_and_actions_that_are_numbers():
    text = text_of(result_of("numbered").to_html())
    assert re.search(r"lowers spend by 0\.\d+ per decision \(95% interval: 0", text)
    assert "arm = 3" in text


def test_the_sections_come_in_order():
    titles = re.findall("<h2>(.*?)</h2>", result_of("tree").to_html())
    assert titles[:6] == [
        "The actions side by side",
        "The rule",
        "What it costs",
        "What else moves",
        "How well the log covers it",
        "What the audit of the log found",
    ]


def test_segments_read_plainly():
    text = text_of(result_of("plain").to_html())
    assert re.search(r"womens is 1 \d+% an even mix of all 3 letter \+1\.\d+ \(\+1", text)
    assert "womens <" not in text


def test_the_stages_of_a_trial_stay_apart():
    text = text_of(result_of("stages").to_html())
    assert "first decision 50% drug or talk, evenly drug" in text
    assert re.search(r"second decision and responds is \w+ \d+% add or stay, evenly", text)


def test_an_interval_without_bounds_is_not_drawn():
    result, unbounded = result_of("plain"), rl.Estimate(1.0, -math.inf, math.inf)
    page = replace(result, value=unbounded, gain=unbounded).to_html()
    assert page.count("<circle") == result.to_html().count("<circle") - 2  # it is in two tables
    assert "cannot tell" in page and "New policy unknown unbounded" in text_of(page)


def test_a_policy_that_changes_nothing_is_called_so():
    """Each village had one action, so the log supports no other there."""
    rng, village = np.random.default_rng(0), np.repeat(np.arange(30), 50)
    table = {"village": [f"v{k}" for k in village], "action": village % 2}
    result = rl.improve(rl.read_log(table | {"reward": rng.normal(size=len(village))}))
    for text in everywhere(result):
        assert text.startswith("Keep the logged policy") and not re.search(
            r"\.\d{7}|\+0\.0+ ", text
        )


def test_amounts_get_a_curve_and_a_band_for_each_segment():
    result = result_of("amounts")
    page, drawn = result.to_html(), result.response.drop_nulls("reward")
    assert page.count("<polyline") == (drawn["segment"].value_counts()["count"] > 1).sum() > 1
    assert page.count("<polygon") == page.count("<polyline") and "All rows" in page


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1e9))
def test_a_gain_of_any_size_is_shown_to_two_digits_of_its_interval(value, half):
    gain = rl.Estimate(value, value - half, value + half)
    setting = replace(result_of("plain").setting, limits=(-math.inf, math.inf))
    result = replace(result_of("plain"), gain=gain, value=gain, baseline=gain, setting=setting)
    each = numbers_in(summary.report(result).grounds)[0]
    assert abs(abs(each) - abs(value)) <= max(0.06 * half, 1e-3 * abs(value))
    assert not re.search(r"\bnan\b", result.to_html())


def test_a_notebook_keeps_its_own_styles():
    style = re.search(r"<style>(.*?)</style>", result_of("plain")._repr_html_(), re.DOTALL)[1]
    depths = np.cumsum([(mark == "{") - (mark == "}") for mark in re.findall("[{}]", style)])
    assert style.startswith(".regretless {") and depths[:-1].all()


@pytest.mark.slow
def test_no_page_is_wider_than_a_phone():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        for name in RESULTS:
            page.set_content(result_of(name).to_html())
            boxes = page.locator("html, .scrolls")
            widths = boxes.evaluate_all("all => all.map(box => box.scrollWidth)")
            assert max(widths) == 360, name
