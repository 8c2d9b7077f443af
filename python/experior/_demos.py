"""The demonstrations handle."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _tables
from ._boundary import Struct, create, lib, path_bytes, query
from ._model import Model
from ._observation import check_layout

NO_ACTION: int = lib.EXPERIOR_NO_ACTION
"""In `actions`, marks a row that holds only an episode's final observation."""


class Demos:
    """The experts' logs, checked against a model."""

    def __init__(
        self,
        model: Model,
        actions: ArrayLike,
        *,
        episodes: ArrayLike | None = None,
        observations: ArrayLike | None = None,
        masks: ArrayLike | None = None,
    ) -> None:
        """Copies arrays with one row per step.

        Rows with the same label in `episodes` are one expert in one context; by default each row is. `masks` tells
        which actions were allowed. Where actions are continuous, a row of NaN stands for `NO_ACTION`.
        """
        shape = model.shape
        if observations is not None:
            check_layout(shape, np.shape(observations)[1:])
        if shape.continuous_action_len:
            continuous = np.array(actions, np.float64).reshape(len(np.asarray(actions)), shape.continuous_action_len)
            final = np.isnan(continuous).all(axis=1)
            continuous[final] = 0
            chosen = {"actions": final * NO_ACTION, "continuous_actions": continuous}
        else:
            chosen = {"actions": np.asarray(actions)}
        labels = None if episodes is None else _tables.numbered(episodes, "episodes")
        arrays = Struct("demo_arrays", episodes=labels, observations=observations, masks=masks, **chosen)
        self._handle = create(lib.experior_demos_from_arrays, "demos", model._handle, arrays.pointer)

    @classmethod
    def read_csv(cls, model: Model, path: str | os.PathLike[str]) -> "Demos":
        """Reads a file with one row per step; `docs/formats.md` lists the columns."""
        demos = cls.__new__(cls)
        demos._handle = create(lib.experior_demos_read_csv, "demos", model._handle, path_bytes(path))
        return demos

    @classmethod
    def from_frame(cls, model: Model, frame: Any) -> "Demos":
        """Reads a data frame, or a dictionary of columns, with the same columns as a CSV file."""
        return cls(model, **_tables.steps(model.shape, frame))

    @classmethod
    def from_choices(
        cls,
        model: Model,
        frame: Any,
        *,
        person: str,
        situation: str,
        chosen: str,
        features: Sequence[str],
        available: str | None = None,
    ) -> "Demos":
        """Reads a long-format choice table, with one row per option, for a linear model.

        The keywords name columns. Rows with the same `person` and `situation` are one choice, among at most the
        model's number of actions, in the order of the rows. `chosen` is true in one of them.
        """
        return cls(model, **_tables.choices(model.shape, frame, person, situation, chosen, features, available))

    @property
    def memory(self) -> int:
        """The bytes held."""
        return int(query(lib.experior_demos_memory, "size_t", self._handle))

    def __len__(self) -> int:
        """The number of experts."""
        return int(query(lib.experior_demos_count, "size_t", self._handle))
