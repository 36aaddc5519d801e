"""Logs of contextual bandits: Vowpal Wabbit's text and JSON, and Yahoo!'s click logs."""

from regretless.logs.bandit.log import BanditLog
from regretless.logs.bandit.reading import read_bandit_log, read_offer, stream_bandit_log

__all__ = ["BanditLog", "read_bandit_log", "read_offer", "stream_bandit_log"]
