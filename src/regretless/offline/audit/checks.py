"""Run the checks in turn. Each sees the log as those before it have amended it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from regretless.logs import Log
from regretless.offline.audit.amendments import Amendment, amended
from regretless.offline.audit.causes import check_time
from regretless.offline.audit.clusters import check_clusters
from regretless.offline.audit.direction import check_direction
from regretless.offline.audit.later import check_later_columns
from regretless.offline.audit.order import check_order
from regretless.offline.audit.propensities import check_propensities
from regretless.offline.audit.repeats import check_repeats
from regretless.offline.audit.sample import Sample
from regretless.offline.data.batch import GROSS_REWARDS


def audit(log: Log, share: float = 1.0, *, compares: bool = True) -> Callable[[Log], Log]:
    """Return what amends the log, or raise an `InputError` where only the user can say how.

    `log` is whole, or a random `share` of the episodes of one that is streamed; the result then
    applies to each of its parts. Unless the job `compares` policies, only what bears on the logged
    policy's own value is checked.
    """
    if compares:
        check_direction(log.source, log.columns.roles["reward"], log.options)
    log = replace(log, rewards=log.extras.get(GROSS_REWARDS, log.rewards))
    amendments, doubt = check_repeats(log, share)
    log = amended(amendments, log)
    amendments += (found := check_order(log))
    sample = Sample.of(amended(found, log), share)
    checks: list[Callable[[Sample], list[Amendment]]] = [partial(check_clusters, compares=compares)]
    if compares:
        checks += [check_propensities, check_later_columns, check_time]
    for check in checks:
        amendments += (found := check(sample))
        if found and check is not checks[-1]:
            sample = replace(sample, log=amended(found, sample.log))
        if doubt and sample.log.clusters is None:
            raise doubt
    return partial(amended, amendments)
