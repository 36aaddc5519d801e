"""Max-pressure control (Varaiya 2013), which shares the kernel of `LongestQueue`."""

from dataclasses import dataclass

from regretless.core.storage import stored
from regretless.traffic.longest_queue import LongestQueue


@stored("traffic.MaxPressure")
@dataclass(frozen=True, kw_only=True)
class MaxPressure(LongestQueue):
    """Every `period`, green for the phase whose queues most exceed those that they feed.

    With `reach=0` and `hold=1` it is Varaiya's rule.
    """

    reach: int = 0
    hold: float = 1.0
    period: int = 10

    _PRESSURE = 1
