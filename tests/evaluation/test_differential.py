import pandas as pd
import pytest
from scipy.stats import binomtest

from leukemia_tf.evaluation.differential import differential

CLASSES = ("blast", "normal")
FIELDS = pd.DataFrame({"image": ["a", "b", "empty", "c"], "patient": ["007", "007", "8", ""]})


def counted(*cells):
    predictions = pd.DataFrame(cells, columns=["image", "predicted", "review"])
    return (
        differential(predictions, CLASSES, FIELDS)
        .set_index(["scope", "name", "class"])
        .sort_index()
    )


def test_counts_shares_and_exact_intervals():
    table = counted(*[("a", "blast", 0)] * 3, *[("a", "normal", 0)] * 5, *[("b", "normal", 0)] * 2)
    for key, count, cells in [
        (("field", "a", "blast"), 3, 8),
        (("field", "b", "blast"), 0, 2),
        (("field", "b", "normal"), 2, 2),
        (("patient", "007", "blast"), 3, 10),
    ]:
        row = table.loc[key]
        assert (row["count"], row["cells"], row["withheld"]) == (count, cells, "")
        expected = (count / cells, *binomtest(count, cells).proportion_ci())
        assert (row["share"], row["low"], row["high"]) == pytest.approx(expected, abs=1e-4)
    assert set(table.loc["patient"].index.get_level_values("name")) == {"007", "8"}


def test_withheld_only_where_most_cells_are_flagged():
    table = counted(("a", "blast", 1), ("a", "blast", 1), ("a", "normal", 0), ("b", "normal", 0))
    field = table.loc["field", "a", "blast"]
    assert "flagged" in field["withheld"]
    assert field[["count", "share", "low", "high"]].isna().all()
    assert table.loc[("patient", "007", "blast"), "share"] == 0.5


def test_unanswered_cells_stay_in_the_denominator():
    table = counted(("c", "", 1), *[("c", "blast", 0)] * 3)
    assert table.loc["field", "c"]["share"].to_dict() == {
        "(no answer)": 0.25,
        "blast": 0.75,
        "normal": 0,
    }


@pytest.mark.parametrize("cells", [[], [("a", "blast", 0)]])
def test_an_empty_field_is_listed_without_shares(cells):
    rows = counted(*cells).loc["field", "empty"]
    assert list(rows["count"]) == [0, 0]
    assert rows["share"].isna().all()
    assert set(rows["withheld"]) == {"no white cell was found"}


def test_without_patients_there_are_only_fields():
    predictions = pd.DataFrame({"image": ["a"], "predicted": ["blast"], "review": [0]})
    table = differential(predictions, CLASSES, FIELDS.assign(patient=""))
    assert list(table["scope"]) == ["field"] * 8
