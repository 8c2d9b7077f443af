"""The agent handle."""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._boundary import Floats, Struct, buffer, choice, create, describe, failure, ffi, lib, positive, query
from ._model import Model
from ._observation import ObservationSlot, Step, StepSlot
from ._policy import Policy
from ._prior import Prior
from ._stored import Stored

_sample, _update = lib.experior_sample_policy, lib.experior_update


@dataclass(frozen=True)
class PosteriorReport:
    """Tells how sure an agent is, and how well its model fits."""

    entropy: float
    effective_sample_size: float
    log_evidence: float
    last_log_evidence: float


class Agent(Stored):
    """One task's posterior, with its own generator."""

    _kind = "agent"

    def __init__(
        self,
        prior: Prior,
        seed: int | None = None,
        *,
        rule: Literal["posterior_sampling", "information_directed"] = "posterior_sampling",
        remaining_steps: int | None = None,
    ) -> None:
        """Equal seeds give equal decisions, in every language; without one, the system supplies it.

        `remaining_steps` is the task's length, which lets the information-directed rule stop exploring near the end.
        """
        options = Struct(
            "agent_options", rule=choice("rule", rule, "RULE"), **positive(remaining_steps=remaining_steps)
        )
        self._adopt(create(lib.experior_agent_new, "agent", prior._handle, _seed(seed), options.pointer), prior.model)

    def _adopt(self, handle: Any, model: Model | None) -> None:
        self._handle = handle
        self.prior = Prior._around(create(lib.experior_agent_prior, "prior", handle), model)
        self.model = self.prior.model
        # Calls release the GIL, and a handle is for one thread at a time.
        self._lock = threading.RLock()
        self._step = StepSlot(self.model.shape)
        self._error = ffi.new("experior_error *")
        self._own_policy: Policy | None = None

    def _call(self, function: Any, *arguments: Any) -> None:
        with self._lock:
            if function(self._handle, *arguments, self._error):
                raise failure(self._error)

    def _fill(self, function: Any, policy: Policy | None) -> Policy:
        with self._lock:
            policy = policy or Policy(self._handle, self.model)
            with policy._lock:
                self._call(function, policy._handle)
                policy.model = self.model
        return policy

    def sample_policy(self, into: Policy | None = None) -> Policy:
        """Draws a policy for one episode. Filling in an earlier one saves making another."""
        return self._fill(_sample, into)

    def greedy_policy(self, into: Policy | None = None) -> Policy:
        """The best policy without exploration. Later decisions are unaffected."""
        return self._fill(lib.experior_greedy_policy, into)

    def decide(self, observation: ArrayLike | None = None, mask: ArrayLike | None = None) -> int:
        """Draws a policy and acts on it, for tasks whose episodes have one step."""
        with self._lock:
            policy = self._own_policy
            if policy is None:
                policy = self._own_policy = Policy(self._handle, self.model)
            if _sample(self._handle, policy._handle, self._error):
                raise failure(self._error)
            return policy._act(observation, 0, mask)

    def update(
        self,
        action: Any,
        reward: float = 0.0,
        observation: ArrayLike | None = None,
        next_observation: ArrayLike | None = None,
        terminated: bool = False,
        truncated: bool = False,
        time: int = 0,
        mask: ArrayLike | None = None,
        next_mask: ArrayLike | None = None,
        expert_choice: bool = False,
    ) -> None:
        """Learns from one step; `Step` describes the arguments."""
        with self._lock:
            step = self._step.fill(
                action,
                reward,
                observation,
                next_observation,
                terminated,
                truncated,
                time,
                mask,
                next_mask,
                expert_choice,
            )
            if _update(self._handle, step, self._error):
                raise failure(self._error)

    def update_batch(self, steps: Iterable[Step]) -> None:
        """Learns from all the steps or, if one is refused, from none."""
        slots = [(StepSlot(self.model.shape), step) for step in steps]
        array = ffi.new("experior_step[]", [slot.fill(**vars(step))[0] for slot, step in slots])
        self._call(lib.experior_update_batch, array, len(slots))

    def train(self, steps: int = 1) -> None:
        """Takes gradient steps on a neural agent's recorded steps."""
        self._call(lib.experior_agent_train, steps)

    def forget(self, fraction: float) -> None:
        """Forgets a fraction of the evidence. Forget `1 / n` after each step to remember about `n` steps."""
        self._call(lib.experior_agent_forget, fraction)

    def reset(self) -> None:
        """Goes back to the prior, for a new task."""
        self._call(lib.experior_agent_reset)

    def reseed(self, seed: int | None = None) -> None:
        """Restarts the generator, so that copies of an agent decide independently."""
        self._call(lib.experior_agent_reseed, _seed(seed))

    def clone(self) -> "Agent":
        """A copy that decides alike until one of the two is reseeded."""
        with self._lock:
            return Agent._around(create(lib.experior_agent_clone, "agent", self._handle), self.model)

    def action_probabilities(
        self, observation: ArrayLike | None = None, time: int = 0, mask: ArrayLike | None = None
    ) -> tuple[Floats, bool]:
        """The chance that a newly sampled policy takes each action, and whether that is exact or estimated."""
        chances, slot = np.empty(self.model.shape.actions), ObservationSlot(self.model.shape)
        exact = ffi.new("uint32_t *")
        self._call(lib.experior_agent_action_probabilities, slot.fill(observation, time, mask), *buffer(chances), exact)
        return chances, bool(exact[0])

    def choice_probabilities(self, observation: ArrayLike, mask: ArrayLike | None = None) -> Floats:
        """For a linear model, the chance that the current person would pick each option."""
        chances, slot = np.empty(self.model.shape.actions), ObservationSlot(self.model.shape)
        self._call(lib.experior_agent_choice_probabilities, slot.fill(observation, 0, mask), *buffer(chances))
        return chances

    def context_moments(self) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of each of the context's values."""
        means, deviations = np.empty((2, self.model.shape.context_len))
        self._call(lib.experior_agent_context_moments, buffer(means)[0], *buffer(deviations))
        return means, deviations

    def candidate_weights(self) -> Floats:
        """The posterior probability of each of a candidates model's MDPs."""
        weights = np.empty(query(lib.experior_model_candidate_count, "size_t", self.model._handle))
        self._call(lib.experior_agent_candidate_weights, *buffer(weights))
        return weights

    def particles(self) -> tuple[Floats, Floats]:
        """A simulator agent's contexts, one to a row, and their weights."""
        count = query(lib.experior_model_particle_count, "size_t", self.model._handle)
        contexts, weights = np.empty((count, self.model.shape.context_len)), np.empty(count)
        self._call(lib.experior_agent_particles, *buffer(contexts), *buffer(weights))
        return contexts, weights

    def report(self) -> PosteriorReport:
        """For candidates and simulator models."""
        with self._lock:
            return describe(lib.experior_agent_report, "posterior_report", PosteriorReport, self._handle)


def _seed(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else seed
