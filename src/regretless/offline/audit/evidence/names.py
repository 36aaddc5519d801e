"""What the names of columns and actions suggest. Where a name is all the evidence, a job asks."""

import re

from regretless.tables.names import name_words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _words("id uuid guid key no nr num number code")
_SURE_IDS = _words("id uuid guid")
_PEOPLE = _words(
    "customer cust user patient subject participant person member subscriber client account "
    "visitor student employee household family session email respondent player driver"
)
_REGIONS = _words("town city county district")
_PLACES = _REGIONS | _words(
    "shop store branch outlet village school classroom clinic hospital ward site centre center "
    "farm cluster team doctor teacher agent company firm"
)
_PERIODS = _words("date day week month quarter year period hour season timestamp datetime")
_QUALIFIERS = _IDS | _words("of calendar iso fiscal index idx name")
_DECIDING = _PERIODS | _words("time ts at on decision decided sent event created assigned dt")
_LATER = _words(
    "end ended closed finished completed delivered delivery "
    "converted conversion clicked opened returned churn churned cancelled canceled death died "
    "discharge discharged last updated modified next due expiry expires exported loaded outcome"
)
_HARMS = _words(
    "cost costs loss losses lost expense expenses penalty regret death deaths dead died deceased "
    "mortality fatal fatalities churn churned attrition error errors latency delay delays wait "
    "waiting downtime complaint complaints default defaulted fraud failure failures failed defect "
    "defects readmission readmitted relapse infection pain bounce bounced cancelled canceled "
    "cancellation cancellations unsubscribe unsubscribed damage crash crashes accidents waste "
    "refund refunds chargeback dropout readmissions readmit injury injuries toxicity adverse "
    "mistakes lateness penalties expenditure outage outages kosten verlust coste costo coût"
)
_HARM_ENDINGS = ("cost", "costs", "death", "deaths", "mortality", "kosten", "noshow", "noshows")
_GAINS = _words("reward profit revenue margin gain")  # as in `profit_after_costs`
_NEGATIONS = _words("saved saving savings avoided reduction negative neg minus no not free")
_NOTHING = _words("no none not nothing control placebo holdout untreated false off 0 never")
_STATES = _words("state observation obs")


def is_id(name: str) -> bool:
    """Whether a column is named like `customer_id` or `shop`."""
    words = name_words(name)
    if is_state(name) or not words:
        return False
    glued = words[-1].removesuffix("id") in _PEOPLE | _PLACES
    return words[-1] in _SURE_IDS or is_entity(name) or (glued and len(words) == 1)


def is_entity(name: str) -> bool:
    """Whether it is named for people or places, and for nothing about them."""
    return _is_only(name, _PEOPLE | _PLACES)


def is_person(name: str) -> bool:
    return _is_only(name, _PEOPLE)


def is_region(name: str) -> bool:
    """Whether it is named like `city`, which is more often a segment than an id."""
    return set(name_words(name)) - {"name"} <= _REGIONS


def is_period(name: str) -> bool:
    """Whether it is named like `week` or `month_no`."""
    return _is_only(name, _PERIODS)


def is_decision_time(name: str) -> bool:
    """Whether a date is named like `date` or `sent_at`, with no word for another event."""
    return _is_only(name, _DECIDING)


def is_later_time(name: str) -> bool:
    return not _LATER.isdisjoint(name_words(name))


def is_harm(name: str) -> bool:
    """Whether a reward is named for something that people want less of."""
    words = name_words(re.sub(r"\d+", " ", re.sub(r"(?i)no[ _-]show", "noshow", name)))
    is_gain = not _GAINS.isdisjoint(words) and {"lost", "loss"}.isdisjoint(words)
    if is_gain or not _NEGATIONS.isdisjoint(words):
        return False
    return any(word in _HARMS or word.endswith(_HARM_ENDINGS) for word in words)


def is_nothing(label: object) -> bool:
    """Whether a label reads like `none`, `No E-Mail` or `not sent`."""
    words = name_words(str(label).removesuffix(".0"))
    if len(words) > 1 and words[0] == "0":  # a number such as 0.5
        return False
    return not words or words[0] in _NOTHING or str(label).casefold() in ("na", "n/a")


def is_state(name: str) -> bool:
    """Whether a column says by its name that it was known when deciding."""
    return not _STATES.isdisjoint(name_words(name)[:1])


def _is_only(name: str, known: frozenset[str]) -> bool:
    words = set(name_words(name)) - _QUALIFIERS
    return bool(words) and words <= known
