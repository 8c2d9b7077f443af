"""The prior handle."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._boundary import Floats, buffer, call, constants, create, describe, ffi, lib, query
from ._demos import Demos
from ._model import Model
from ._stored import Stored


@dataclass(frozen=True)
class FitReport:
    """Describes a fit, as `experior_fit_report` in `include/experior.h` does. Fields that do not apply are 0."""

    method: str
    demonstrations: int
    distinct_demonstrations: int
    iterations: int
    residual: float
    log_likelihood: float
    beta: float
    epsilon: float
    lambda_: float
    trust: float
    effective_sample_size: float


@dataclass(frozen=True)
class Mixture:
    """Normal distributions over the context, one to a row, before the reference is mixed in."""

    weights: Floats
    means: Floats
    covariances: Floats


class Prior(Stored):
    """A distribution over the hidden context. `fit_prior` makes one."""

    _kind = "prior"

    def _adopt(self, handle: Any, model: Model | None) -> None:
        self._handle = handle
        self.model = model or Model(create(lib.experior_prior_model, "model", handle))

    def report(self) -> FitReport:
        """Describes the fit that made the prior."""
        report = describe(lib.experior_prior_report, "fit_report", FitReport, self._handle)
        names: dict[object, str] = {number: name for name, number in constants("METHOD").items()}
        return replace(report, method=names[report.method])

    def score(self, demos: Demos) -> float:
        """The log-likelihood of demonstrations."""
        return float(query(lib.experior_prior_score, "double", self._handle, demos._handle))

    def candidate_weights(self) -> Floats:
        """The probability of each of a candidates model's MDPs."""
        weights = np.empty(query(lib.experior_model_candidate_count, "size_t", self.model._handle))
        call(lib.experior_prior_candidate_weights, self._handle, *buffer(weights))
        return weights

    def mixture(self) -> Mixture:
        """The normals of a linear or simulator prior."""
        count, size = query(lib.experior_prior_component_count, "size_t", self._handle), self.model.shape.context_len
        weights, means, covariances = np.empty(count), np.empty((count, size)), np.empty((count, size, size))
        weight = ffi.new("double *")
        for index in range(count):
            outputs = *buffer(means[index]), *buffer(covariances[index])
            call(lib.experior_prior_component, self._handle, index, weight, *outputs)
            weights[index] = weight[0]
        return Mixture(weights, means, covariances)

    def standard_errors(self) -> tuple[Floats, Floats]:
        """For a linear prior of one normal, fitted parametrically: those of each weight's mean and deviation."""
        means, deviations = np.empty((2, self.model.shape.context_len))
        call(lib.experior_prior_standard_errors, self._handle, buffer(means)[0], *buffer(deviations))
        return means, deviations
