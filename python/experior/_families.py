"""Makes models. `include/experior.h` describes each argument, as a field of the family's spec."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._boundary import Struct, choice, create, lib, positive
from ._model import Model

EVERY_CANDIDATE: int = lib.EXPERIOR_EVERY_CANDIDATE
"""As a transition's candidate: every one that has no transitions of its own for that state and action."""

# The fields that are given by name, with what their constants start with.
_ENUMS = {
    "bandit": {"rewards": "BANDIT"},
    "linear": {"rewards": "LINEAR", "covariance": "COVARIANCE"},
}


def _model(family: str, fields: dict[str, Any]) -> Model:
    numbers = {name: choice(name, fields[name], prefix) for name, prefix in _ENUMS.get(family, {}).items()}
    spec = Struct(f"{family}_spec", **fields | numbers)
    handle = create(getattr(lib, f"experior_model_{family}"), "model", spec.pointer)
    return Model(handle, partial(_model, family, deepcopy(fields)))


def bandit(
    arms: int,
    rewards: Literal["bernoulli", "gaussian"] = "bernoulli",
    *,
    alphas: ArrayLike | None = None,
    betas: ArrayLike | None = None,
    means: ArrayLike | None = None,
    deviations: ArrayLike | None = None,
    noise: float | None = None,
) -> Model:
    """A mean reward for each arm. The keywords set the reference prior, with one value or one per arm."""
    positive(noise=noise)
    return _model("bandit", locals())


def linear(
    actions: int,
    features: int,
    rewards: Literal["gaussian", "bernoulli"] = "gaussian",
    *,
    covariance: Literal["from_data", "diagonal", "full"] = "from_data",
    components: int | None = None,
    fixed: ArrayLike | None = None,
    means: ArrayLike | None = None,
    deviations: ArrayLike | None = None,
    noise: float | None = None,
    scale: float | None = None,
    level: float | None = None,
) -> Model:
    """A weight vector. An observation is a matrix with a row of features for each action."""
    positive(components=components, noise=noise, scale=scale)
    return _model("linear", locals())


def candidates(
    candidates: int,
    states: int,
    actions: int,
    horizon: int,
    *,
    transitions: ArrayLike,
    rewards: ArrayLike,
    probabilities: ArrayLike | None = None,
    noise: float | None = None,
    starts: ArrayLike | None = None,
    terminals: ArrayLike | None = None,
    reference_weights: ArrayLike | None = None,
    features: ArrayLike | None = None,
) -> Model:
    """One of some given MDPs. `transitions` has rows of candidate, state, action and next state."""
    positive(noise=noise)
    return _model("candidates", locals())


def tabular(
    states: int, actions: int, horizon: int, min_return: float, max_return: float, *, transitions: int | None = None
) -> Model:
    """An unknown finite MDP. An observation is a state's index."""
    positive(transitions=transitions)
    return _model("tabular", locals())


def neural(
    observation_len: int,
    actions: int,
    horizon: int,
    min_return: float,
    max_return: float,
    *,
    hidden: Sequence[int] | None = None,
    members: int | None = None,
    types: int | None = None,
    batch: int | None = None,
    replay: int | None = None,
    train_period: int | None = None,
    target_period: int | None = None,
    discount: float | None = None,
    learning_rate: float | None = None,
    prior_scale: float | None = None,
    manual_training: bool = False,
) -> Model:
    """An unknown task with vector observations, learned by an ensemble of small Q-networks."""
    positive(members=members, types=types, batch=batch, replay=replay, train_period=train_period)
    positive(target_period=target_period, discount=discount, learning_rate=learning_rate, prior_scale=prior_scale)
    return _model("neural", locals())
