import csv
import json
import random

import numpy as np
import pandas as pd
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.runs.tables import read_csv, read_json, write_csv, write_json


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_any_text_comes_back_and_none_is_a_formula(tmp_path):
    draw = random.Random(0)
    texts = ["007", "NA", "nan", "", "1e5", "=1+1", "'=1+1", "it's"]
    texts += ["".join(draw.choices("'=+-@\t\r\n\", aé1", k=draw.randint(1, 4))) for _ in range(999)]
    frame = pd.DataFrame({"=name": texts, "patient": texts[::-1]})
    write_csv(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "t.csv"), frame)
    written = [cell for row in cells(tmp_path / "t.csv") for cell in row]
    assert not [cell for cell in written if cell.lstrip().startswith(tuple("=+-@"))]


def test_numbers_stay_exact_numbers(tmp_path):
    frame = pd.DataFrame({"p_-x": [0.1 + 0.2, 1e-300], "review": [0, 1], "gap": [-0.5, np.nan]})
    write_csv(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(
        read_csv(tmp_path / "t.csv", numbers=["gap"]), frame, check_exact=True
    )


def test_a_negative_number_among_text_is_not_escaped(tmp_path):
    write_csv(pd.DataFrame({"a": [-1.5, "-x", None], "b": 0}), tmp_path / "t.csv")
    assert [row[0] for row in cells(tmp_path / "t.csv")] == ["a", "-1.5", "'-x", ""]


def test_a_table_without_rows_keeps_its_columns(tmp_path):
    write_csv(pd.DataFrame(columns=["image", "review"]), tmp_path / "t.csv")
    assert list(read_csv(tmp_path / "t.csv")) == ["image", "review"]


def test_json_is_strict(tmp_path):
    write_json({"a": np.float32(0.5), "b": np.array([np.nan, 1]), "c": np.inf}, tmp_path / "j")
    assert json.loads((tmp_path / "j").read_text()) == {"a": 0.5, "b": [None, 1], "c": None}


@pytest.mark.parametrize(
    ("read", "content"), [(read_json, "{"), (read_csv, ""), (read_csv, "review\nyes\n")]
)
def test_a_broken_file_is_named(tmp_path, read, content):
    (tmp_path / "broken").write_text(content)
    with pytest.raises(UserError, match="broken"):
        read(tmp_path / "broken")
