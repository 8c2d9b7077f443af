"""The policy handle."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._boundary import Floats, buffer, call, create, failure, ffi, lib, query
from ._model import Model
from ._observation import ObservationSlot

_act = lib.experior_policy_act
_NULL = ffi.NULL


class Policy:
    """One draw from a posterior, frozen. `Agent.sample_policy` and `Agent.greedy_policy` make one."""

    def __init__(self, agent_handle: Any, model: Model) -> None:
        self.model = model
        self._handle = create(lib.experior_policy_new, "policy", agent_handle)
        # Calls release the GIL, and a handle is for one thread at a time.
        self._lock = threading.RLock()
        self._observation = ObservationSlot(model.shape)
        self._action = ffi.new("uint32_t *")
        self._error = ffi.new("experior_error *")

    def act(self, observation: ArrayLike | None = None, time: int = 0, mask: ArrayLike | None = None) -> int:
        """The best action that `mask` allows, at step `time` of the episode."""
        with self._lock:
            return self._act(observation, time, mask)

    def _act(self, observation: ArrayLike | None, time: int, mask: ArrayLike | None) -> int:
        seen = _NULL if observation is mask is None and not time else self._observation.fill(observation, time, mask)
        if _act(self._handle, seen, self._action, self._error):
            raise failure(self._error)
        action: int = self._action[0]
        return action

    def context(self) -> Floats:
        """The drawn context, for the host's own planner to act on."""
        context = np.empty(self.model.shape.context_len)
        with self._lock:
            call(lib.experior_policy_context, self._handle, *buffer(context))
        return context

    @property
    def memory(self) -> int:
        """The bytes held."""
        with self._lock:
            return int(query(lib.experior_policy_memory, "size_t", self._handle))
