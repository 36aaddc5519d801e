"""Policies over the columns of a table: what they have in common, and each kind."""

from regretless.policies import migrations as migrations  # registers the kinds of old files
from regretless.policies.amounts import AmountPolicy
from regretless.policies.items import ItemPolicy
from regretless.policies.learned import LearnedPolicy
from regretless.policies.policy import Policy
from regretless.policies.tree import TreePolicy

__all__ = ["AmountPolicy", "ItemPolicy", "LearnedPolicy", "Policy", "TreePolicy"]
