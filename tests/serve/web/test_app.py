import base64
import json
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from serve.servers import Server

import regretless as rl

TOKEN = "a long secret"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "bandit.rl"
    rl.bandits.EpsilonGreedy(arms=["a", "b", "c"]).save(path)
    return path


@pytest.fixture(scope="module")
def server(model):
    import uvicorn  # noqa: F401

    with Server(model, "--store", model.with_name("d.db"), "--control", "a") as running:
        yield running


def counts(client):
    status = client.get("/status").body
    return [status[name] for name in ("decisions", "rewarded", "late", "repeated")]


def test_the_answers_have_the_fields_that_the_description_gives(server):
    client = server.client()
    described = client.get("/openapi.json").body
    schemas = described["components"]["schemas"]
    decision = client.post("/decide", {"context": {"x": 1}, "allowed": ["b"], "k": 1}).body
    assert (decision["action"], decision["propensity"]) == ("b", 1)
    assert list(decision) == schemas["Decision"]["required"]
    assert len(client.post("/decide", {"k": 2, "allowed": ["b", "c"]}).body["action"]) == 2
    for status in ("counted", "repeated"):
        assert client.post("/reward", {"id": decision["id"], "reward": 1}).body == {
            "status": status
        }
    assert set(schemas["Status"]["required"]) <= set(client.get("/status").body)
    for path, schema in (("/decide", "DecisionRequest"), ("/reward", "Reward")):
        fields = ", ".join(schemas[schema]["properties"])
        assert client.post(path, {"?": 1}).body["error"].endswith(f"the fields are {fields}")
    for path, methods in described["paths"].items():
        assert client.get(path).status == (200 if "get" in methods else 405)


def test_prometheus_can_read_the_metrics(server):
    from prometheus_client.parser import text_string_to_metric_families

    client = server.client()
    client.post("/decide", {}), client.post("/decide", {"k": 0})
    families = text_string_to_metric_families(client.get("/metrics").body.decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["regretless_decisions_total"] == counts(client)[0]
    assert values["regretless_commit_seconds_bucket"] == values["regretless_commit_seconds_count"]
    assert values["regretless_refused_total"] > 0


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/decide", b"", 400, "not JSON"),
        ("/decide", b"\xff\xfe", 400, "not JSON"),
        ("/decide", b"[]", 400, "no JSON object"),
        ("/decide", b'{"context": {"x": NaN}}', 400, "NaN"),
        ("/decide", b'{"context": {"x": 1e999}}', 400, "infinity"),
        ("/decide", b'{"context": {"x": %b}}' % (b"[" * 20 + b"]" * 20), 400, "nested"),
        ("/decide", b'{"context": {"x": %b}}' % (b"[" * 500 + b"]" * 500), 400, "deep"),
        ("/decide", b"[" * 5000 + b"]" * 5000, 400, "deep"),
        ("/decide", b" " * (2**20 + 1), 413, "too large"),
        ("/decide", [b" " * 2**19] * 3, 413, "too large"),
        ("/decide", {"contxt": {}}, 400, "no field 'contxt'"),
        ("/decide", {"context": 3}, 400, "context is 3"),
        ("/decide", {"allowed": [["a"]]}, 400, "name|label|allowed"),
        ("/decide", {"allowed": [{"id": {}}]}, 400, "name|label|allowed"),
        ("/decide", {"k": True}, 400, "k is true"),
        ("/decide", {"key": []}, 400, "key is"),
        ("/reward", {"id": "d1-0000000000000000", "reward": 1}, 404, "unknown"),
        ("/reward", {"id": "<b>", "reward": 1}, 404, "unknown"),
        ("/reward", {"reward": 1}, 400, "id is None"),
        ("/reward", {"id": "d1-0000000000000000"}, 400, "reward is None"),
        ("/reward", b'{"id": "d1-0000000000000000", "reward": -Infinity}', 400, "Infinity"),
        ("/nowhere", {}, 404, "no such path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_cause_and_changes_nothing(server, path, body, status, cause):
    client = server.client()
    before = counts(client)
    answer = client.post(path, iter(body) if isinstance(body, list) else body)
    assert answer.status == status and re.search(cause, answer.body["error"])
    assert counts(server.client()) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.invalid", "Origin": "http://rebound.invalid"},
    ],
)
def test_another_origin_can_neither_decide_reward_nor_read(server, headers):
    client = server.client()
    id = client.post("/decide", {}).body["id"]
    before = counts(client)
    answers = [
        client.post("/decide", {}, headers),
        client.request("OPTIONS", "/decide", None, headers),
    ]
    answers += [client.post("/reward", {"id": id, "reward": 1}, headers)]
    answers += [client.get(path, headers) for path in ("/", "/status", "/metrics")]
    assert {answer.status for answer in answers} == {403} and counts(client) == before


def test_a_token_guards_all_but_the_health_check(server, model, sqlite):
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with Server(model, "--store", sqlite, "--token", TOKEN) as guarded:
        client = guarded.client()
        for wrong in ("", "Bearer ", "Bearer other", "Basic ?", TOKEN):
            assert client.post("/decide", {}, {"Authorization": wrong}).status == 401
        assert [client.get(p).status for p in ("/", "/status", "/healthz")] == [401, 401, 200]
        assert client.post("/decide", {}, {"Authorization": f"Bearer {TOKEN}"}).status == 200
        assert client.get("/status", {"Authorization": basic}).body["decisions"] == 1


def test_a_swap_drops_no_request_and_a_shutdown_is_clean(server, model, database, policy):
    def ask_until_swapped(_):
        client, answers = running.client(), []
        while not answers or answers[-1].body.get("version") == 1:
            answers.append(client.post("/decide", {"context": {"x": 1}}))
            time.sleep(0.01)
        return answers

    with Server(model, "--store", database) as running, ThreadPoolExecutor(3) as pool:
        asked = pool.map(ask_until_swapped, range(3))
        with rl.Decider(None, database) as decider:
            decider.swap(policy)
        answers = [answer for part in asked for answer in part]
        assert running.stop(signal.SIGTERM) == 0
    assert {answer.status for answer in answers} == {200}
    assert rl.monitor(database).decisions == len({answer.body["id"] for answer in answers})


@pytest.mark.slow
def test_workers_share_a_store_and_end_with_their_supervisor(server, model, sqlite):
    with Server(model, "--store", sqlite, "--workers", 2) as running:
        for _ in range(20):
            id = running.client().post("/decide", {}).body["id"]
            answer = running.client().post("/reward", json.dumps({"id": id, "reward": 1}).encode())
            assert answer.body == {"status": "counted"}
        running.stop(signal.SIGKILL)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", running.port)):
                    break
            time.sleep(0.1)
        else:
            running.kill()
            pytest.fail("the workers kept the port")
    with rl.Decider(None, sqlite) as decider:
        assert decider.model.learned_ == 20
