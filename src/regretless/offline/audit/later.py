"""Find state columns that were only known after the decision.

To adjust for something that the action moved makes a useless action look good, and a policy cannot
read it in time anyway. With propensities such a column shows as imbalance. Without them imbalance
also describes a cause of the action, so only sharper signs stop a job.
"""

import numpy as np

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.offline.audit.amendments import Amendment, column_list, excluding
from regretless.offline.audit.evidence import names
from regretless.offline.audit.evidence.balance import Balance
from regretless.offline.audit.evidence.sample import AuditSample, Cells
from regretless.offline.audit.evidence.significance import HINT, STOP, threshold
from regretless.tables.wording import listed, shown

_ABSENT = 30  # rows that would be expected where there are none
_GATED = 50  # rewards that would be expected where there are none
_SURPRISE = 20  # −ln of the chance that luck puts all of them elsewhere
_LEAK = 0.005  # of those, which may be there all the same
_PERSISTENT = 0.3  # correlation with the row before, which marks the state of an episode
_FEW_CODES = 3  # values; among more numbers, the extremes may well decide the action
_RARE = 0.3  # share of the rows in which an event such as a purchase is not 0
_FORMULA_ROWS, _FORMULA_COLUMNS = 2_000, 100
_EXACT = 1e-5  # of the reward's variance, which rounding to cents may leave


def check_later_columns(sample: AuditSample) -> list[Amendment]:
    """Stop if a column of the default state seems to come after the decision."""
    log, actions = sample.log, sample.actions
    suspects = [name for name in log.columns.state if not names.is_state(name)]
    if log.options.state is not None or not suspects:
        return []
    gates = {name: sign for name in suspects if (sign := _gates_reward(sample, name))}
    if log.kind == "one-step":  # in episodes the reward may well be the state's own worth
        rows = _spread_rows(log)
        ranked = rows[np.argsort(log.rewards[rows])]
        gates |= {n: sign for n in suspects if (sign := _rises_with_reward(sample, n, ranked))}
    if actions is None or len(log.action_labels) < 2 or not len(actions[sample.draws]):
        return _stop(log, gates, []) if gates and log.propensities is None else []
    draws = sample.draws
    propensities = None if log.propensities is None else log.propensities[draws]
    is_grouped = log.choices is not None
    balance = Balance.of(actions[draws], len(log.action_labels), propensities, is_grouped)
    cells = {n: sample[n].cells.of(draws) for n in suspects}
    found = {name: balance.test(cells[name]) for name in suspects}
    tests = sum(each.tests for each in found.values())
    unbalanced = [name for name, each in found.items() if each.score > threshold(HINT, each.tests)]

    signs = {}
    for name in unbalanced:
        if propensities is not None and found[name].score > threshold(STOP, tests):
            action = shown(log.action_labels[found[name].action])
            signs[name] = (
                f"its values under action {action} are not what the propensities imply "
                f"(z = {found[name].score:.1f})"
            )
        elif propensities is None and (sign := _follows_action(sample, name, cells[name], balance)):
            signs[name] = sign
    if unbalanced and not (terms := _formula(sample, suspects)).keys().isdisjoint(unbalanced):
        signs |= terms
    elif log.kind == "one-step":
        gates = _formula(sample, [n for n in suspects if _is_event(cells[n])]) | gates
    # With propensities, a balanced column does the verdict no harm.
    if signs or (gates and (propensities is None or not gates.keys().isdisjoint(unbalanced))):
        signs |= gates
        _stop(log, signs, [name for name in unbalanced if name not in signs])
    return [
        Amendment(
            f"Column {name!r} stays in the state, as the action does not move it, but {sign}. If "
            f"it is only known later, give {excluding(log, [name])}."
        )
        for name, sign in gates.items()
    ]


def _stop(log: Log, signs: dict[str, str], unbalanced: list[str]) -> list[Amendment]:
    later = [name for name in log.table.columns if name in signs]
    lines = [f"{log.source} has state columns that seem to be known only after the decision:"]
    lines += [f"  {name!r}: {signs[name]}" for name in later]
    lines.append(f"If they came later, give {excluding(log, later)}.")
    if unbalanced:
        lines.append(
            f"These differ between the actions too, as a cause of the action also would: "
            f"{listed(unbalanced, len(unbalanced))}. If they all came later, give "
            f"{excluding(log, later + unbalanced)}."
        )
    lines.append(
        "If every column was known when deciding, say so with "
        + column_list("state", log.columns.state)
    )
    raise InputError("\n".join(lines))


def _follows_action(sample: AuditSample, name: str, cells: Cells, balance: Balance) -> str | None:
    """The sign that the action decides whether a column has some value."""
    log, labels = sample.log, sample.log.action_labels
    table = balance.table(cells.of_rows, len(cells.values))
    sizes, taken = table.sum(axis=1), table.sum(axis=0)
    if len(sample[name].distinct) <= len(labels) <= (len(cells.of_rows) - _ABSENT) / 2:
        codes, of_action = sample[name].codes[sample.draws], np.zeros(len(labels), np.intp)
        of_action[balance.actions] = codes
        if (of_action[balance.actions] == codes).all() and log.allowed is None:
            return "it is a function of the action"
    if log.choices is not None:  # a dose or an item is often for one kind of case alone
        return None
    controls = [a for a, label in enumerate(labels) if names.is_nothing(label)]
    # A column that bars a treatment is no sign, and `allowed` gives the reason outright.
    named = [a for a in controls if isinstance(labels[a], str)]
    for a in named or range(len(labels)):
        if log.allowed is not None and not log.allowed[:, a].all():
            continue
        others = (sizes - table[:, a]) * taken[a] / max(taken.sum() - taken[a], 1)
        blank, is_lacking = cells.blank, (table[:, a] == 0) & (others >= _ABSENT)
        if _is_absent(table[~blank].sum(axis=0), taken, np.arange(len(labels)) == a, _ABSENT):
            marks = blank[sample[name].cells.of_rows]
            if not _persists(sample, marks) and not _belongs_to_stage(sample, marks, a):
                return f"it is always {_blank_word(cells, sizes)} under {shown(labels[a])}"
        elif log.kind == "one-step" and (a in controls or not controls):
            for cell in np.flatnonzero(is_lacking & ~blank):
                value, is_own = cells.values[cell], np.count_nonzero(table[cell]) == 1
                is_code = is_own and len(sample[name].distinct) <= _FEW_CODES
                if is_code or (isinstance(value, str) and (is_own or a in controls)):
                    return f"its value {_spelt(value)} is never seen under {shown(labels[a])}"
    return None


def _gates_reward(sample: AuditSample, name: str) -> str | None:
    """The sign that a column is a step to or from the reward, as a visit is to a purchase."""
    rewards = sample.log.rewards
    paid = abs(rewards) > 0
    known = ~np.isnan(rewards) & _is_paying_step(sample.log, paid)
    if np.count_nonzero(known & ~paid) < _GATED:
        return None
    cells = sample[name].cells
    sizes, hits = (np.bincount(cells.of_rows, w, len(cells.values)) for w in (known, paid))
    places, blank = np.arange(len(sizes)), cells.blank
    gates = {_blank_word(cells, sizes): blank, "empty": places == places[-1]}
    if len(sizes) == 3 and blank[:2].any():  # a yes may bar the reward too
        gates |= {_spelt(cells.values[k]): places == k for k in (0, 1)}
    for word, shut in gates.items():
        if _is_absent(hits, sizes, shut) and not _persists(sample, shut[cells.of_rows]):
            return f"the reward is 0 wherever it is {word}"
    filled, rows = (
        [(sizes - hits)[~blank].sum(), hits[~blank].sum()],
        [(sizes - hits).sum(), hits.sum()],
    )
    is_sequel = _is_absent(np.array(filled), np.array(rows), np.array([True, False]))
    if is_sequel and not _persists(sample, blank[cells.of_rows]):
        return f"it is {_blank_word(cells, sizes)} wherever the reward is 0"
    return None


def _is_paying_step(log: Log, paid: np.ndarray) -> np.ndarray:
    """False at a step that never pays, like a trial's first stage: the step explains its zeros."""
    positions = _positions(log)
    return ((np.bincount(positions, paid) > 0) | (np.bincount(positions) < _GATED))[positions]


def _belongs_to_stage(sample: AuditSample, marks: np.ndarray, action: int) -> bool:
    """Whether all rows are marked, whatever their action, at the steps that have this action."""
    positions = _positions(sample.log)
    is_stage = np.isin(positions, positions[sample.actions == action])
    return sample.log.kind == "episodes" and bool(marks[is_stage].all())


def _positions(log: Log) -> np.ndarray:
    return np.arange(len(log)) - np.repeat(log.bounds[:-1], np.diff(log.bounds))


def _is_absent(
    events: np.ndarray, rows: np.ndarray, where: np.ndarray, least: int = _GATED
) -> bool:
    """Whether some rows lack an event that the others' rate would bring `least` times."""
    inside, outside, others = events[where].sum(), events[~where].sum(), rows[~where].sum()
    expected = rows[where].sum() * outside / max(others, 1)
    if expected < least or inside > min(_LEAK * expected, 4 * _LEAK * outside):
        return False
    return bool(outside * np.log(rows.sum() / others) >= _SURPRISE)


def _rises_with_reward(sample: AuditSample, name: str, ranked: np.ndarray) -> str | None:
    """The sign that a column is the reward on another scale. `ranked` rows rise in reward."""
    values = _as_numbers(sample, name)
    if values is None:
        return None
    values = values[ranked]
    if len(values) < 2 * _ABSENT:
        return None
    steps, is_higher = np.diff(values), np.diff(sample.log.rewards[ranked]) > 0
    if not ((steps >= 0).all() or (steps <= 0).all()) or steps[~is_higher].any():
        return None
    is_varied = min(np.count_nonzero(values != end) for end in values[[0, -1]]) >= _ABSENT
    return "it is a function of the reward" if is_varied else None


def _blank_word(cells: Cells, sizes: np.ndarray) -> str:
    value = cells.values[int((sizes * cells.blank).argmax())]
    return "empty" if value is None else _spelt(value)


def _spelt(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else shown(value)


def _persists(sample: AuditSample, marks: np.ndarray) -> bool:
    """Whether the row before predicts these marks, as it does a state such as "out of stock"."""
    log = sample.log
    follows = np.ones(len(log), bool)
    follows[log.bounds[:-1]] = False
    rows = np.flatnonzero(follows)
    if len(rows) < _ABSENT or marks[rows].all() or not marks[rows].any():
        return False
    now = marks[rows] - marks[rows].mean()
    pasts = [marks[rows - 1]] if log.actions is None else [marks[rows - 1], log.actions[rows - 1]]
    explained = (np.bincount(p, now) ** 2 / np.bincount(p).clip(1) for p in pasts)
    return max(part.sum() for part in explained) > _PERSISTENT**2 * (now @ now)


def _is_event(cells: Cells) -> bool:
    sizes = np.bincount(cells.of_rows, minlength=len(cells.values))
    return bool(_ABSENT <= sizes[~cells.blank].sum() <= _RARE * sizes.sum())


def _formula(sample: AuditSample, suspects: list[str]) -> dict[str, str]:
    terms = _formula_terms(sample, suspects) if suspects else []
    return dict.fromkeys(terms, f"the reward is a formula of {listed(terms)} and the action")


def _formula_terms(sample: AuditSample, suspects: list[str]) -> list[str]:
    """The columns of which, with the action, the reward is an exact linear function."""
    log, actions = sample.log, sample.actions
    assert actions is not None
    columns = {name: _as_numbers(sample, name) for name in suspects[:_FORMULA_COLUMNS]}
    if log.kind != "one-step":  # there a state's own worth may be the reward, but it is seldom 0
        columns = {n: c for n, c in columns.items() if c is not None and (c == 0).mean() > 0.5}
    usable = {name: values for name, values in columns.items() if values is not None}
    rows, rewards = _spread_rows(log), log.rewards
    if not usable or len(rows) < len(usable) + len(log.action_labels) + _ABSENT:
        return []
    matrix = np.nan_to_num([*(values[rows] for values in usable.values()), rewards[rows]])
    counts = np.bincount(actions[rows]).clip(1)
    for values in matrix:
        values -= (np.bincount(actions[rows], values) / counts)[actions[rows]]
    sizes = np.linalg.norm(matrix, axis=1)
    if not sizes[-1] > 1e-9 * np.linalg.norm(rewards[rows]) or not np.isfinite(sizes).all():
        return []
    matrix /= sizes.clip(1e-300)[:, None]
    gram = matrix @ matrix.T
    weights = np.linalg.solve(gram[:-1, :-1] + 1e-9 * np.eye(len(usable)), gram[:-1, -1])
    if 1 - weights @ gram[:-1, -1] > _EXACT:
        return []
    return [name for name, weight in zip(usable, weights, strict=True) if abs(weight) > 0.01]


def _spread_rows(log: Log) -> np.ndarray:
    """Some rows with known rewards: an even spread, and the largest, which may be rare."""
    largest = np.argpartition(-abs(log.rewards), min(100, len(log) - 1))[:100]
    rows = np.union1d(np.arange(0, len(log), len(log) // _FORMULA_ROWS + 1), largest)
    return rows[~np.isnan(log.rewards[rows])]


def _as_numbers(sample: AuditSample, name: str) -> np.ndarray | None:
    column = sample[name]
    if column.numbers is None and len(column.distinct) == 2:
        return 1.0 * ~column.cells.blank[column.codes] if column.cells.blank[:2].any() else None
    return column.numbers
