"""Run the checks in turn. Each sees the log as those before it have amended it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from regretless.logs import Log
from regretless.offline.audit.amendments import Amendment, amended
from regretless.offline.audit.causes import check_time
from regretless.offline.audit.clusters import check_clusters
from regretless.offline.audit.direction import check_direction
from regretless.offline.audit.evidence.sample import AuditSample
from regretless.offline.audit.later import check_later_columns
from regretless.offline.audit.order import check_order
from regretless.offline.audit.propensities import check_propensities
from regretless.offline.audit.repeats import check_repeats
from regretless.offline.data.batch import GROSS_REWARDS


def audit(
    log: Log, share: float = 1.0, *, compares: bool = True, replays: bool = False
) -> Callable[[Log], Log]:
    """Return what amends the log, or raise an `InputError` where only the user can say how.

    `log` is whole, or a random `share` of the episodes of one that is streamed; the result then
    applies to each of its parts. Unless the job `compares` policies, only what bears on the logged
    policy's own value is checked. One that `replays` a bandit has no use for the order within
    episodes, and no judge that could adjust for time.
    """
    check_direction(log)
    log = replace(log, rewards=log.extras.get(GROSS_REWARDS, log.rewards))
    amendments, doubt = check_repeats(log, share)
    log = amended(amendments, log)
    amendments += (found := [] if replays else check_order(log))
    sample = AuditSample.of(amended(found, log), share)

    amendments += (found := check_clusters(sample, compares, keeps_ids=replays))
    sample = _amended(found, sample)
    if doubt and sample.log.clusters is None:
        raise doubt
    if compares:
        amendments += (found := check_propensities(sample))
        sample = _amended(found, sample)
        amendments += check_later_columns(sample)
        amendments += [] if replays else check_time(sample)
    return partial(amended, amendments)


def _amended(amendments: list[Amendment], sample: AuditSample) -> AuditSample:
    return replace(sample, log=amended(amendments, sample.log)) if amendments else sample
