import numpy as np
import pandas as pd
import pytest

import experior
from experior import Demos, Error

LINEAR = experior.linear(3, 2, means=[1, -1], deviations=[1, 1])
COLUMNS = {"person": "id", "situation": "trip", "chosen": "choice", "features": ["cost", "time"]}


def score(model, demos):
    return experior.fit_prior(model).score(demos)


def long_table():
    rows = [
        ("bo", 1, 0, 1.0, 0.0),
        ("al", 1, 1, 2.0, 1.0),
        ("bo", 1, 1, 0.0, 3.0),
        ("al", 1, 0, 0.5, 0.5),
        ("bo", 2, 0, 1.0, 1.0),
        ("bo", 2, 0, 2.0, 2.5),
        ("bo", 2, 1, 3.0, 0.0),
    ]
    return pd.DataFrame(rows, columns=["id", "trip", "choice", "cost", "time"])


def test_frames_arrays_and_files_agree(tmp_path):
    model = experior.tabular(3, 2, 4, 0, 1)
    frame = pd.DataFrame({"Episode": list("ababa"), "STATE": [0, 0, 1, 2, 2], "action ": [1, 0, 1, None, None]})
    frame.to_csv(tmp_path / "logs.csv")
    end = experior.NO_ACTION
    arrays = Demos(model, [1, 1, end, 0, end], episodes=[-4, -4, -4, 9, 9], observations=[0, 1, 2, 0, 2])
    sources = [arrays, Demos.from_frame(model, frame), Demos.read_csv(model, tmp_path / "logs.csv")]
    assert [len(demos) for demos in sources] == [2, 2, 2]
    assert len({experior.fit_prior(model, demos).to_bytes() for demos in sources}) == 1


def test_a_long_table_is_the_same_as_padded_arrays():
    options = [[[2, 1], [0.5, 0.5], [0, 0]], [[1, 0], [0, 3], [0, 0]], [[1, 1], [2, 2.5], [3, 0]]]
    padded = Demos(LINEAR, [0, 1, 2], episodes=[0, 1, 1], observations=options, masks=[[1, 1, 0], [1, 1, 0], [1, 1, 1]])
    assert score(LINEAR, Demos.from_choices(LINEAR, long_table(), **COLUMNS)) == score(LINEAR, padded)

    table = pd.concat([long_table().assign(open=True), long_table()[3:4].assign(open=False, cost=np.nan)])
    assert score(LINEAR, Demos.from_choices(LINEAR, table, **COLUMNS, available="open")) == score(LINEAR, padded)


@pytest.mark.parametrize(
    ("row", "column", "value", "message"),
    [
        (0, "choice", 1, "row 0: .* more than one"),
        (1, "choice", 0, "row 1: .* no chosen option"),
        (4, "choice", 2, "row 4: column `choice` is 2"),
        (3, "cost", np.nan, "row 3: a feature is missing"),
        (5, "id", None, "row 5: column `id` is missing"),
        (0, "trip", 2, "row 0: .* more than the model's 3 options"),
    ],
)
def test_a_fault_in_a_long_table_names_its_row(row, column, value, message):
    table = long_table()
    table.loc[row, column] = value
    with pytest.raises(Error, match=message):
        Demos.from_choices(LINEAR, table, **COLUMNS)


@pytest.mark.parametrize(("actions", "message"), [([0, 1.5], r"\[1\] is 1.5"), ([-1], "is -1"), ([0, 3], "row 1")])
def test_actions_are_never_rounded_or_wrapped(actions, message):
    with pytest.raises(Error, match=message):
        Demos(experior.bandit(3), actions)
