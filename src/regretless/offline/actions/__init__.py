"""The action spaces beyond plain labels: amounts, items with features, and ranked lists."""

from regretless.logs import Log, LogFiles
from regretless.logs.choices import Amounts, Items
from regretless.offline.actions.amounts import AmountSpace
from regretless.offline.actions.items import ItemSpace
from regretless.offline.space import ActionSpace


def grouped(log: Log | LogFiles) -> tuple[ActionSpace, Log | LogFiles]:
    """Return the log's action space, and the log with that space's groups as its actions."""
    if isinstance(log, Log) and isinstance(log.choices, Amounts):
        return AmountSpace.of(log, log.choices)
    if isinstance(log, Log) and isinstance(log.choices, Items):
        return ItemSpace.of(log, log.choices)
    return ActionSpace(), log
