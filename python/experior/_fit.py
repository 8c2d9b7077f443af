"""Fits a prior."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Literal

from tqdm.auto import tqdm

from ._boundary import Struct, callback, choice, create, ffi, lib, positive
from ._demos import Demos
from ._model import Model
from ._prior import Prior

# A fit that is over sooner than this many seconds shows no bar.
_PATIENCE = 0.5


def fit_prior(
    model: Model,
    demos: Demos | None = None,
    *,
    method: Literal["max_entropy", "parametric"] = "max_entropy",
    beta: float | None = None,
    epsilon: float | None = None,
    lambda_: float | None = None,
    trust: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | Callable[[float], object] = True,
) -> Prior:
    """Fits a prior to demonstrations; without any, gives the model's reference prior. Ctrl-C stops it.

    `beta` is the experts' rationality, `math.inf` if they are optimal. `epsilon` or `lambda_` sets how closely a
    max-entropy prior follows them. All three are chosen from the data unless given. `trust`, 0.9 by default, is the
    fitted prior's weight in its mixture with the reference. `progress` shows a bar, or is told the fraction done.
    """
    with ExitStack() as cleanup:
        watch = _bar(cleanup) if progress is True else progress

        def report(_data: Any, fraction: float) -> None:
            if watch:
                watch(fraction)

        # Set even where nobody watches, since Python sees Ctrl-C only while it runs.
        reporter = callback("int32_t(void *, double)", report)
        options = Struct(
            "fit_options",
            method=choice("method", method, "METHOD"),
            seed=seed,
            threads=threads,
            progress=reporter,
            **positive(beta=beta, epsilon=epsilon, trust=trust, **{"lambda": lambda_}),
        )
        logs = ffi.NULL if demos is None else demos._handle
        return Prior._around(create(lib.experior_fit_prior, "prior", model._handle, logs, options.pointer), model)


def _bar(cleanup: ExitStack) -> Callable[[float], None]:
    due = time.monotonic() + _PATIENCE
    bar: Any = None

    def show(fraction: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() > due:
            style = "{l_bar}{bar}| {elapsed}"
            bar = cleanup.enter_context(tqdm(desc="fitting", total=1.0, bar_format=style, leave=False, disable=None))
        if bar is not None:
            bar.update(fraction - bar.n)

    return show
