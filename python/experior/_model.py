"""The model handle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._boundary import describe, lib, query


@dataclass(frozen=True)
class Shape:
    """The sizes of a model's arrays; 0 where one does not apply."""

    actions: int
    continuous_action_len: int
    observation_len: int
    context_len: int
    features: int


class Model:
    """What a task looks like, and how its hidden context shapes it. Each family has a function that makes one."""

    def __init__(self, handle: Any, recipe: Callable[[], "Model"] | None = None, callbacks: object = None) -> None:
        self._handle = handle
        self._recipe = recipe
        # The library calls these for as long as anything made from this model is in use.
        self._callbacks = callbacks
        self.shape = describe(lib.experior_model_shape, "shape", Shape, handle)

    @property
    def memory(self) -> int:
        """The bytes held."""
        return int(query(lib.experior_model_memory, "size_t", self._handle))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise TypeError("a model that was loaded cannot be pickled by itself; pickle its prior")
        return self._recipe, ()

    def __repr__(self) -> str:
        return f"Model({self.shape})"
