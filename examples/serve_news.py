"""The whole loop on real headlines: serve, reward, monitor, improve and swap.

    python examples/serve_news.py ag_news/test.csv.gz     # needs the extra `serve`

The headlines are the test split of AG's News. The readers are made up: each kind clicks mostly on
one topic. No model is told a topic; it sees the words of a headline, and the kind of reader.
"""

import csv
import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import regretless as rl

FAVOURITES = {"diplomat": "1", "fan": "2", "trader": "3", "engineer": "4"}  # AG's classes
ON_OFFER = 8

Article = tuple[dict, str]  # what the server is told, and its topic


def read_articles(path: str) -> list[Article]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    return [
        ({"id": f"n{n}", "words": re.findall("[a-z]{3,}", f"{title} {text}".lower())[:25]}, topic)
        for n, (topic, title, text) in enumerate(rows)
    ]


@contextmanager
def serving(*arguments: object) -> Iterator[HTTPConnection]:
    command = [sys.executable, "-m", "regretless", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            print(announcement := server.stdout.readline().strip())  # open it in a browser
            yield HTTPConnection(re.search(r"http://(\S+)", announcement)[1])
        finally:
            server.terminate()


def post(server: HTTPConnection, path: str, body: dict) -> dict:
    server.request("POST", path, json.dumps(body))
    response = server.getresponse()
    answer = json.load(response)
    if response.status != 200:
        raise RuntimeError(answer["error"])
    return answer


def visits(server: HTTPConnection, articles: list[Article], count: int, rng: random.Random) -> None:
    """What the site does for each visitor: ask what to show, and later say if it was clicked."""
    topics = {article["id"]: topic for article, topic in articles}
    for _ in range(count):
        reader, offer = rng.choice(list(FAVOURITES)), rng.sample(articles, ON_OFFER)
        request = {"context": {"reader": reader}, "allowed": [article for article, _ in offer]}
        decision = post(server, "/decide", request)
        chance = 0.7 if topics[decision["action"]] == FAVOURITES[reader] else 0.05
        post(server, "/reward", {"id": decision["id"], "reward": int(rng.random() < chance)})


def show(name: str, store: Path) -> rl.serve.Watch:
    watch = rl.monitor(store)
    print(
        f"{name}: {watch.model.mean:.0%} clicked, against {watch.control.mean:.0%} by chance. The "
        f"gain lies from {watch.gain.low:+.2f} to {watch.gain.high:+.2f}: {watch.verdict}."
    )
    return watch


def main(path: str, count: int = 5000, seed: int = 0) -> tuple[rl.serve.Watch, rl.serve.Watch]:
    """Return what the monitor says of the bandit, and of the policy that replaces it."""
    articles, rng = read_articles(path), random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        store, bandit, chance = (Path(name, file) for file in ("news.db", "bandit.rl", "chance.rl"))
        rl.bandits.FastLinUCB(exploration=0.2).save(bandit)
        rl.bandits.EpsilonGreedy(exploration=1.0).save(chance)
        with serving(bandit, "--store", store, "--control", chance, "--holdout", 0.2) as server:
            visits(server, articles[:2000], count, rng)
            first = show("The bandit, while it learns", store)

            result = rl.improve(rl.read_log(store))
            print(f"A policy from its log gains {result.gain.value:+.2f}: {result.verdict}.")
            with rl.Decider(None, store) as decider:
                decider.swap(result.policy)  # the server takes it up as it runs
            server.close()  # it has lain idle, and opens again by itself
            visits(server, articles[2000:], count // 4, rng)
            return first, show("That policy, on articles that it has never seen", store)


if __name__ == "__main__":
    main(sys.argv[1])
