"""Turns data frames into the arrays of `Demos`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._boundary import Error, Floats, Status, lib
from ._model import Shape


def _invalid(message: str) -> Error:
    return Error(message, Status.INVALID_DATA)


def numbered(labels: ArrayLike, name: str) -> NDArray[np.int64]:
    """A number for each label, equal where the labels are."""
    given = np.asarray(labels).ravel()
    if given.dtype.kind in "iu" and (given >= 0).all():
        return given.astype(np.int64) if given.dtype != np.uint64 else given
    text = given.astype(str) if given.dtype.kind == "O" else given
    missing = np.isin(text, ["", "None", "nan", "<NA>", "NaT"]) if text.dtype.kind == "U" else text != text
    if missing.any():
        raise _invalid(f"row {missing.argmax()}: {name} is missing")
    return np.unique(text, return_inverse=True)[1]


class _Columns:
    """A frame's columns, by names in which letter case and separators do not count."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._names: dict[str, list[Any]] = {}
        for name in getattr(frame, "columns", frame):
            self._names.setdefault(self._key(name), []).append(name)

    @staticmethod
    def _key(name: object) -> str:
        return re.sub(r"[\s_-]", "", str(name)).lower()

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._names

    def __getitem__(self, name: str) -> Any:
        matches = self._names.get(self._key(name), [])
        matches = [match for match in matches if match == name] or matches
        if len(matches) != 1:
            raise _invalid(f"the table has {len(matches)} columns named `{name}`, but needs one")
        return self._frame[matches[0]]

    def numbers(self, names: Sequence[str]) -> Floats:
        """Some columns side by side."""
        columns = []
        for name in names:
            try:
                columns.append(np.asarray(self[name], np.float64))
            except (TypeError, ValueError) as cause:
                raise _invalid(f"column `{name}`: {cause}") from None
        return np.column_stack(columns)

    def series(self, stem: str, count: int) -> Floats:
        if f"{stem}_{count}" in self:
            raise _invalid(f"the table has a column `{stem}_{count}`, but the model's end at `{stem}_{count - 1}`")
        return self.numbers([f"{stem}_{index}" for index in range(count)])

    def flags(self, name: str) -> NDArray[np.bool_]:
        values = self.numbers([name])[:, 0]
        other = (values != 0) & (values != 1)
        if other.any():
            raise _invalid(f"row {other.argmax()}: column `{name}` is {values[other.argmax()]}, but must be 0 or 1")
        return values.astype(bool)


def steps(shape: Shape, frame: Any) -> dict[str, Any]:
    """From a table with one row per step."""
    columns = _Columns(frame)
    arrays: dict[str, Any] = {}
    if "episode" in columns:
        arrays["episodes"] = columns["episode"]
    if shape.continuous_action_len:
        arrays["actions"] = columns.series("action", shape.continuous_action_len)
    else:
        actions = columns.numbers(["action"])
        arrays["actions"] = np.where(np.isnan(actions), lib.EXPERIOR_NO_ACTION, actions)
        if "mask_0" in columns or "mask_1" in columns:
            arrays["masks"] = np.where(np.isnan(actions), 1, columns.series("mask", shape.actions))
    if shape.observation_len == 1 and ("state" in columns or "obs_0" not in columns):
        arrays["observations"] = columns.numbers(["state"])
    elif shape.observation_len:
        arrays["observations"] = columns.series("obs", shape.observation_len)
    if shape.features:
        # An action whose features are all empty was not on offer.
        options = arrays["observations"].reshape(-1, shape.actions, shape.features)
        absent = np.isnan(options).all(axis=2)
        options[absent] = 0
        arrays.update(observations=options, masks=np.where(absent, 0, arrays.get("masks", 1)))
    return arrays


def choices(
    shape: Shape, frame: Any, person: str, situation: str, chosen: str, features: Sequence[str], available: str | None
) -> dict[str, Any]:
    """From a table with one row per option."""
    if len(features) != shape.features:
        raise Error(f"{len(features)} features are named, but the model has {shape.features}")
    columns = _Columns(frame)
    people, situations = (numbered(columns[name], f"column `{name}`") for name in (person, situation))
    values, picked = columns.numbers(features), columns.flags(chosen)
    offered = np.ones_like(picked) if available is None else columns.flags(available)
    for wrong, cause in [
        (picked & ~offered, "the chosen option is not available"),
        (offered & ~np.isfinite(values).all(axis=1), "a feature is missing or infinite"),
    ]:
        if wrong.any():
            raise _invalid(f"row {wrong.argmax()}: {cause}")

    # Sort the rows into choices, and find each one's place within its own.
    rows = np.lexsort((situations, people))
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(people[rows]) != 0) | (np.diff(situations[rows]) != 0)
    first, choice = np.flatnonzero(starts), np.cumsum(starts) - 1
    option = np.arange(len(rows)) - first[choice]
    for wrong, cause in [
        (np.bincount(choice) > shape.actions, f"more than the model's {shape.actions} options"),
        (np.bincount(choice, picked[rows]) != 1, "no chosen option, or more than one"),
    ]:
        if wrong.any():
            raise _invalid(f"row {rows[first[wrong.argmax()]]}: this person and situation have {cause}")

    observations = np.zeros((len(first), shape.actions, shape.features))
    masks = np.zeros((len(first), shape.actions), np.uint8)
    observations[choice, option] = np.where(offered[:, None], values, 0)[rows]
    masks[choice, option] = offered[rows]
    return {
        "actions": option[picked[rows]],
        "episodes": people[rows[first]],
        "observations": observations,
        "masks": masks,
    }
