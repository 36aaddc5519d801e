"""Jack's car rental (Sutton and Barto 2018, example 4.2), written as a function.

Jack has two sites of up to 20 cars. A rental earns 10, and moving a car overnight costs 2.
"""

from collections import Counter
from functools import cache
from itertools import product

from scipy.stats import poisson

import regretless as rl


@cache
def day(cars, requests, returns):
    """The chance of each count of cars in the evening at one site, and the mean income."""
    evening, income = Counter(), 0.0
    asking, returning = poisson.pmf(range(30), requests), poisson.pmf(range(30), returns)
    for (asked, p), (returned, q) in product(enumerate(asking), enumerate(returning)):
        evening[min(max(cars - asked, 0) + returned, 20)] += p * q
        income += 10 * min(asked, cars) * p * q
    return evening, income


def outcomes(cars, moved):
    if moved <= cars[0] and -moved <= cars[1]:
        first, income = day(min(cars[0] - moved, 20), 3, 3)
        second, more = day(min(cars[1] + moved, 20), 4, 2)
        for here, there in product(first, second):
            yield first[here] * second[there], (here, there), income + more - 2 * abs(moved)


best = rl.mdp.MDP.from_function(outcomes, start=(10, 10), actions=range(-5, 6)).solve(discount=0.9)

print("Cars to move from the first site (rows, 20 down to 0) to the second (columns, 0 to 20):")
for first in range(20, -1, -1):
    print("".join(f"{best.action((first, second)):3}" for second in range(21)))
print(f"Values: {best.value((0, 0)):.1f} with no cars, {best.value((20, 20)):.1f} with all")
