"""Find the best feed for crime stories, from the text of articles and a noisy relevancy score.

    python examples/news.py

The news is made up. Each of 2,000 feeds has its own mix of topics. Every round 50 of them have a
new article, and the bandit reads one and is told its score. It never sees a topic or a mix.
"""

import numpy as np

import regretless as rl

TOPICS = {
    "crime": "police arrest court murder theft trial suspect prison robbery fraud shooting jury",
    "sport": "match goal season coach league final injury transfer title striker cup referee",
    "money": "shares bank profit market rates merger prices trade budget tax growth oil",
    "science": "study cells planet climate genes vaccine fossil orbit laser species brain data",
}
FEEDS, ON_OFFER, WORDS = 2000, 50, 20


class Newsroom:
    """Writes articles: a third of the words are of their topic, and the rest could be anywhere."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.mixes = self.rng.dirichlet(np.full(len(TOPICS), 0.7), FEEDS)
        self.words = np.array([words.split() for words in TOPICS.values()])
        self.filler = np.array([f"word{rank}" for rank in range(80_000)])

    def publish(self) -> tuple[np.ndarray, list[str], np.ndarray]:
        """Some feeds, the text of each one's article, and whether that is about crime."""
        rng, shape = self.rng, (ON_OFFER, WORDS)
        feeds = rng.choice(FEEDS, ON_OFFER, replace=False)
        topics = (rng.random((ON_OFFER, 1)) > self.mixes[feeds].cumsum(axis=1)[:, :-1]).sum(axis=1)
        telling = self.words[topics[:, None], rng.integers(self.words.shape[1], size=shape)]
        filler = self.filler[rng.zipf(1.3, shape) % len(self.filler)]
        words = np.where(rng.random(shape) < 1 / 3, telling, filler).tolist()
        return feeds, [" ".join(article) for article in words], topics == 0

    def score(self, is_crime: bool) -> float:
        return 2.0 * is_crime - 0.5 + self.rng.normal(0, 1.5)


def main(rounds: int = 3000, seed: int = 0) -> tuple[float, float]:
    """Return the share of crime among the last reads, and among all that the best feed runs."""
    newsroom, bandit = Newsroom(seed), rl.bandits.FastLinUCB(seed=seed)
    read, totals, articles = [], np.zeros(FEEDS), np.zeros(FEEDS)
    for turn in range(rounds):
        feeds, texts, is_crime = newsroom.publish()
        features = rl.hash_text(texts, width=80_000)
        choice = bandit.choose(features)
        bandit.learn(choice, newsroom.score(is_crime[choice.index]))
        read.append(is_crime[choice.index])
        # The words judge every article, so a feed is rated without being read.
        if turn >= rounds // 4:
            totals[feeds] += bandit.estimates(features)
            articles[feeds] += 1
    best = np.argsort(-totals / (articles + 1))[:3]
    crime, share = newsroom.mixes[:, 0], float(np.mean(read[-rounds // 4 :]))
    print(f"Crime is {crime.mean():.0%} of all articles, and {share:.0%} of those read lately.")
    for feed in best:
        rank = (crime >= crime[feed]).sum()
        print(f"Feed {feed} runs {crime[feed]:.0%} crime, which is number {rank} of {FEEDS}.")
    return share, float(crime[best[0]])


if __name__ == "__main__":
    main()
