"""The sum of a linear model, kernel ridge regressions and trees, which is what a policy stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import ClassVar, Self

import numpy as np

from regretless.core.schema import Maybe, Schema, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.design import DenseLayout, Design
from regretless.features.table.landmarks import Landmarks
from regretless.models.linear.effects import Effects
from regretless.models.trees import Trees

_CHUNK = 8_192  # rows whose kernel features are held at once
_NO_LAYOUT = DenseLayout.plain()


@stored("models.Blend")
@dataclass(frozen=True, eq=False)
class Blend(Stored):
    """An `OutcomeModel`. Blends add and scale, so a stack or a mean of them is one too."""

    _SCHEMA: ClassVar[Schema] = {
        "linear": Effects,
        "kernel": Maybe(tuple[Landmarks, Effects]),
        "trees": Maybe(Trees),
    }

    linear: Effects
    kernel: tuple[Landmarks, Effects] | None = None  # blends that are added share the landmarks
    trees: Trees | None = None

    @classmethod
    def mean(cls, blends: Sequence[Self]) -> "Blend":
        return reduce(add, blends) * (1 / len(blends))

    def __call__(self, design: Design) -> np.ndarray:
        out = self.linear(design)
        if self.kernel is not None:
            landmarks, weights = self.kernel
            for first in range(0, len(out), _CHUNK):
                rows = slice(first, first + _CHUNK)
                out[rows] += weights(Design(landmarks(design.dense[rows]), _NO_LAYOUT))
        if self.trees is not None:
            self.trees.add_to(design.dense, out)
        return out

    def __add__(self, other: "Blend") -> "Blend":
        kernel, trees = self.kernel or other.kernel, self.trees or other.trees
        if self.kernel and other.kernel:
            kernel = self.kernel[0], self.kernel[1] + other.kernel[1]
        if self.trees and other.trees:
            trees = Trees.joined([self.trees, other.trees])
        return Blend(self.linear + other.linear, kernel, trees)

    def __mul__(self, factor: float) -> "Blend":
        kernel = self.kernel and (self.kernel[0], self.kernel[1] * factor)
        return Blend(self.linear * factor, kernel, self.trees and self.trees * factor)

    def check_fits(self, width: int, block_widths: list[int], actions: int) -> None:
        """Refuse a loaded model that was not made for these features and actions."""
        expect(self.linear.dense.shape == (actions, width), "a linear model")
        expect([len(block) for block in self.linear.blocks] in ([], block_widths), "a block")
        expect(self.trees is None or self.trees.fit(width, actions), "a tree")
        if self.kernel is not None:
            landmarks, weights = self.kernel
            expect((landmarks.axes < width).all(), "a landmark")
            expect(weights.dense.shape == (actions, len(landmarks)), "a kernel model")
