import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.experiment.grid import GridRow, expand


def test_a_line_is_a_product_and_seeds_are_repeats_of_a_row():
    rows, notes = expand(["title='Table 1' channels=grey,lbp|grey epochs=1..2 seed=4|5"], {})
    repeats = [{"seed": "4"}, {"seed": "5"}]
    assert rows == [
        GridRow("Table 1", {"channels": channels, "epochs": epochs}, repeats)
        for channels in ("grey,lbp", "grey")
        for epochs in "12"
    ]
    assert not notes


def test_a_flag_outside_the_grid_narrows_it_and_says_so():
    grid = ["backbone=a|b augment=none|all", "backbone=c augment=flip"]
    rows, notes = expand(grid, {"augment": ("flip", "zoom"), "backbone": "d", "epochs": 3})
    assert rows == [GridRow("Results", {"backbone": "d", "augment": "flip,zoom"}, [{}])]
    assert "--backbone=d replaces the grid's values of backbone." in notes


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([], "missing"),
        (["title=x"], "sets no flag"),
        (["vgg16"], "cannot read vgg16"),
        (["seed=1 seed=2"], "each flag once"),
        (["title='open seed=1"], "quotation"),
        (["seed=5..1"], "empty"),
        (["seed=0..999999999 split_seed=0..999999999"], "limit"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(UserError, match=message):
        expand(grid, {})
