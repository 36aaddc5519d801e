import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from serve.servers import Server

import regretless as rl

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="document.title=1">'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(request):
    import uvicorn  # noqa: F401
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        assert not request.config.getoption("--all-extras"), "install chromium"
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def other_origin(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


def test_the_page_shows_the_gain_the_traffic_and_the_awaited(browser, sqlite):
    from playwright.sync_api import expect

    rng, bandit = np.random.default_rng(0), rl.bandits.Thompson(arms=[HOSTILE, "b"])
    with rl.Decider(bandit, sqlite, control=HOSTILE, holdout=0.3) as decider:
        for _ in range(20):
            made = decider.decide_many([{}] * 50)
            decider.reward_many((d.id, rng.random() < 0.2 + 0.5 * (d.action == "b")) for d in made)
        watch = decider.status()
    arguments = "--store", sqlite, "--control", HOSTILE, "--holdout", 0.3, "--token", "a secret"
    with Server(*arguments) as server:
        page = browser.new_page(http_credentials={"username": "me", "password": "a secret"})
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.goto(server.address)
        expect(page.locator("h1")).to_have_text("Better than the control", timeout=30_000)
        expect(page.locator("#gain")).to_contain_text(f"+{watch.gain.value:.3g}")
        first_row = page.locator("#traffic tr").first.locator("td").all_inner_texts()
        assert first_row[:3] == ["b", str(watch.traffic["b"][0]), "0"]
        expect(page.locator("#traffic")).to_contain_text(HOSTILE)
        assert not page.locator("img").count()
        band, zero = (page.locator(f"#chart .{part}").bounding_box() for part in ("band", "zero"))
        assert band["width"] > 500 and band["y"] < zero["y"] - 100
        server.client().post("/decide", {}, {"Authorization": "Bearer a secret"})
        expect(page.locator("#awaited")).to_have_text("1", timeout=30_000)
        assert not faults
    expect(page.get_by_role("alert")).to_contain_text("not up to date", timeout=30_000)


def test_a_page_of_another_origin_can_neither_decide_reward_nor_read(
    browser, bandit, sqlite, tmp_path
):
    with rl.Decider(bandit, sqlite) as decider:
        id = decider.decide().id
    (folder := tmp_path / "site").mkdir()
    attempts = """async ([server, id]) => {
        const post = (path, body) => fetch(server + path, {method: "POST", mode: "no-cors", body});
        await Promise.allSettled([post("/decide", "{}"), post("/reward", `{"id": "${id}", "reward": 1}`)]);
        return fetch(server + "/status").then(answer => answer.text(), () => "unreadable");
    }"""  # noqa: E501
    with Server("--store", sqlite) as server, other_origin(folder) as address:
        page = browser.new_page()
        page.goto(address)
        assert page.evaluate(attempts, [server.address, id]) == "unreadable"
        assert b'status="403"} 3' in server.client().get("/metrics").body
    watch = rl.monitor(sqlite)
    assert (watch.decisions, watch.rewarded) == (1, 0)
