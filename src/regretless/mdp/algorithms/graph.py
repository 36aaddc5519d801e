"""What is possible in a model, whatever the probabilities: classes, end components, reach."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from regretless.compiled.kernel import kernel, lean_kernel
from regretless.mdp.dynamics import Dynamics, entry_rows
from regretless.rows import Csr, entry, length


def closed_classes(chain: sparse.csr_array) -> np.ndarray:
    """Each state's recurrent class, counted from 0, or −1 if it is transient."""
    count, component = connected_components(chain, connection="strong")
    origins = component[entry_rows(chain)]
    closed = np.ones(count, bool)
    closed[origins[origins != component[chain.indices]]] = False
    return np.where(closed, closed.cumsum() - 1, -1)[component]


def reachable(moves: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """The states that can occur, given moves of shape (S·A, S) and the chances of the first."""
    firsts = np.flatnonzero(start)
    return np.isfinite(dijkstra(_links(moves), indices=firsts, unweighted=True, min_only=True))


def strong_components(moves: sparse.csr_array) -> np.ndarray:
    """Label states alike if moves of shape (S·A, S) lead from each to the other."""
    return connected_components(_links(moves), connection="strong")[1]


def _links(moves: sparse.csr_array) -> sparse.csr_array:
    """S × S, with an entry wherever some action leads."""
    states = moves.shape[1]
    entries = moves.data, moves.indices, moves.indptr[:: moves.shape[0] // states]
    links = sparse.csr_array(entries, (states, states), copy=True)
    links.sum_duplicates()
    return links


def components(model: Dynamics, usable: np.ndarray) -> np.ndarray:
    """Label states alike if the `usable` pairs lead from each to the other."""
    states, actions = model.shape
    pairs = entry_rows(model.matrix)
    kept = usable.reshape(-1)[pairs]
    ends = pairs[kept] // actions, model.matrix.indices[kept]
    links = sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(states, states))
    return connected_components(links, connection="strong")[1]


def end_components(model: Dynamics, usable: np.ndarray) -> np.ndarray:
    """Those of the `usable` pairs that some policy of such pairs repeats for ever."""
    usable, pairs = usable.copy(), entry_rows(model.matrix)
    while True:
        _drop_dead_ends(model.incoming, usable, np.zeros(len(usable), np.bool_))
        component = components(model, usable)
        leaving = pairs[component[pairs // model.shape[1]] != component[model.matrix.indices]]
        if not usable.flat[leaving].any():
            return usable
        usable.flat[leaving] = False


def may_reach(model: Dynamics, goals: np.ndarray) -> np.ndarray:
    """The states from which some policy has a chance of meeting a goal."""
    return _distances(model.incoming, model.allowed.copy(), goals) >= 0


def sure_routes(model: Dynamics, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs after which a goal can be reached for sure, and a policy that does so.

    The policy is −1 at the goals and where there is no sure route.
    """
    usable = model.allowed.copy()
    while True:
        distance = _distances(model.incoming, usable, goals)
        lost = distance < 0
        if not usable[lost].any():
            _approach(model.moves, usable, distance, policy := np.full(len(goals), -1))
            return usable, policy
        usable[lost] = False
        _drop_dead_ends(model.incoming, usable, goals)


@kernel
def _drop_dead_ends(incoming: Csr, usable: np.ndarray, goals: np.ndarray) -> None:
    """Strike out pairs that risk a state with no usable action, other than a goal."""
    actions = usable.shape[1]
    left = usable.sum(axis=1)
    dead = [s for s in range(len(left)) if left[s] == 0 and not goals[s]]
    while dead:
        end = dead.pop()
        for k in range(length(incoming, end)):
            s, a = divmod(np.int64(entry(incoming, end, k)[0]), actions)
            if usable[s, a]:
                usable[s, a] = False
                left[s] -= 1
                if left[s] == 0 and not goals[s]:
                    dead.append(s)


def _distances(incoming: Csr, usable: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """The fewest steps to a goal with the best of luck, or −1."""
    distance, queue = np.where(goals, 0, -1), np.zeros(len(goals), np.int64)
    queue[: (count := int(goals.sum()))] = np.flatnonzero(goals)
    _search_back(incoming, usable, distance, queue, count)
    return distance


@lean_kernel
def _search_back(
    incoming: Csr, usable: np.ndarray, distance: np.ndarray, queue: np.ndarray, count: int
) -> None:
    """Search breadth first from the first `count` states of `queue`, against the moves."""
    done = 0
    while done < count:
        near = queue[done]
        done += 1
        for k in range(length(incoming, near)):
            s, a = divmod(np.int64(entry(incoming, near, k)[0]), usable.shape[1])
            if distance[s] < 0 and usable[s, a]:
                distance[s] = distance[near] + 1
                queue[count], count = s, count + 1


@lean_kernel
def _approach(moves: Csr, usable: np.ndarray, distance: np.ndarray, policy: np.ndarray) -> None:
    """Of the actions that may come closer, choose the one that does so most on average."""
    states, actions = usable.shape
    for s in range(states):
        best = np.inf
        for a in range(actions):
            if usable[s, a]:
                mean, closer = 0.0, False
                for k in range(length(moves, s * actions + a)):
                    after, chance = entry(moves, s * actions + a, k)
                    mean += chance * distance[after]
                    closer |= distance[after] < distance[s]
                if closer and mean < best:
                    best, policy[s] = mean, a
