"""The action spaces beyond plain labels: amounts, items with features, and ranked lists."""

from regretless.logs import Log, LogFiles
from regretless.logs.choices import Amounts, Items
from regretless.offline.actions.amounts.space import AmountSpace
from regretless.offline.actions.items.space import ItemSpace
from regretless.offline.space import ActionSpace


def grouped(
    log: Log | LogFiles, policy: object, *costs: object
) -> tuple[ActionSpace, Log | LogFiles]:
    """Return the log's action space, and the log with that space's groups as its actions.

    `policy` is the one to be judged, if any. `costs` are the options that may name a column.
    """
    if isinstance(log, Log) and isinstance(log.choices, Amounts):
        incurred = [name for name in costs if isinstance(name, str)]
        return AmountSpace.of(log, log.choices, policy, incurred)
    if isinstance(log, Log) and isinstance(log.choices, Items):
        return ItemSpace.of(log, log.choices)
    return ActionSpace(), log
