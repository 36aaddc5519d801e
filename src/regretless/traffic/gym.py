"""Both simulators as Gymnasium environments. Importing this registers them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.core.files import PathLike
from regretless.traffic.signals.controller import GIVEN, CompiledController
from regretless.traffic.signals.layout import check_seconds
from regretless.traffic.simulators.deciding import Recording
from regretless.traffic.simulators.grid import Grid
from regretless.traffic.simulators.simulator import Simulation, Simulator
from regretless.traffic.simulators.sumo.simulator import Sumo

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gym")

_NEAR, _MOST = 5, 10_000.0


class SignalEnv(gymnasium.Env):
    """One agent sets all signals, every `period` seconds, within the simulator's limits.

    Action: a phase for each junction. A wish that the limits forbid waits until they allow it.
    Observation: a row for each lane, of its standing vehicles, those within 5 seconds of the stop
        line, those within 20, the seconds that somebody has waited at red, and 1 if it has green.
    Reward: minus the vehicle-seconds lost. The last step is truncated, and its info has `outcome`.
    """

    def __init__(self, simulator: Simulator, *, period: int = 4) -> None:
        self.simulator, self.period = simulator, check_seconds("period", period)
        if period % simulator.layout.step:
            raise InputError(f"period is {period}; give a multiple of {simulator.layout.step}")
        junctions = simulator.layout.signals().junctions
        self._phases = junctions["phases"].astype(int)
        self._owners = np.arange(len(junctions)).repeat(
            junctions["last_lane"] - junctions["first_lane"]
        )
        self.action_space = gymnasium.spaces.MultiDiscrete(self._phases)
        self.observation_space = gymnasium.spaces.Box(0.0, _MOST, (len(self._owners), 5))
        self._run: Simulation | None = None

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.close()
        self._run = self.simulator.start(
            int(self.np_random.integers(2**62)), self.simulator.seconds
        )
        self._recording = Recording.of(self._run.signals)
        return self._observe(self._run), {}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict]:
        if (run := self._run) is None:
            raise InputError("no episode is under way; call reset first")
        wishes = np.asarray(action)
        if not (
            wishes.shape == self._phases.shape
            and wishes.dtype.kind in "iu"
            and ((wishes >= 0) & (wishes < self._phases)).all()
        ):
            raise InputError(f"the action is {action!r}; give one from {self.action_space}")
        self._run = None  # a run that fails has shut itself down
        lost = run.advance(
            CompiledController(GIVEN, wishes.astype(np.float32)), self._recording, self.period
        )
        self._run, observation = run, self._observe(run)
        if run.now < run.seconds:
            return observation, -lost, False, False, {}
        outcome = run.finish()
        self.close()
        self.simulator.report(outcome)
        return observation, -lost, False, True, {"outcome": outcome}

    def close(self) -> None:
        if self._run is not None:
            self._run.close()
            self._run = None

    def _observe(self, run: Simulation) -> np.ndarray:
        lanes, coming, junctions = run.signals.lanes, run.signals.coming, run.signals.junctions
        lit = (run.now >= junctions["green_at"])[self._owners]
        green = (lanes["open"] >> junctions["phase"][self._owners]) & lit
        columns = (
            lanes["queue"],
            coming[:_NEAR].sum(axis=0),
            coming.sum(axis=0),
            lanes["red"],
            green,
        )
        return np.minimum(np.stack(columns, axis=1, dtype=np.float32), _MOST)


class GridEnv(SignalEnv):
    """Keywords are those of `Grid`."""

    def __init__(self, size: str = "7x9", *, period: int = 4, **options: Any) -> None:
        super().__init__(Grid(size, **options), period=period)


class SumoEnv(SignalEnv):
    """Keywords are those of `Sumo`. A process can have only one episode of SUMO under way."""

    def __init__(self, path: PathLike, *, period: int = 4, **options: Any) -> None:
        super().__init__(Sumo(path, **options), period=period)


gymnasium.register("TrafficGrid-v0", f"{__name__}:GridEnv")
gymnasium.register("TrafficSumo-v0", f"{__name__}:SumoEnv")
