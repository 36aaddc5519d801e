"""Actions that are more than a few labels: amounts, items with features, and the slots of lists."""

from regretless.logs.choices.amounts import Amounts
from regretless.logs.choices.items import Items, ItemTable
from regretless.logs.choices.offers import Offers

Choices = Amounts | Items

__all__ = ["Amounts", "Choices", "ItemTable", "Items", "Offers"]
