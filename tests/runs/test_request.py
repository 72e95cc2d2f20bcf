import pytest

from leukemia_tf import UserError
from leukemia_tf.runs.class_map import map_classes
from leukemia_tf.runs.flagfiles import recipe_file, recipe_files, resolve

RECIPES = [name for name in recipe_files() if not name.startswith("study_")]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_parses_and_states_its_command(name):
    assert resolve(name).recipe.name == name
    assert f"--flagfile=configs/{name}.cfg" in recipe_file(name).read_text()


def test_settings_override_the_recipe_as_values_or_as_text():
    recipe = resolve("3snet", epochs="3", channels=["grey", "hog"]).recipe
    assert (recipe.epochs, recipe.channels, recipe.image_size) == (3, ("grey", "hog"), 256)


def test_the_default_recipe_is_auto_unless_a_method_is_named():
    assert resolve(views=2).recipe.name == "auto"
    assert resolve(method="glcm").recipe.name == "custom"


def test_a_flagfile_means_the_same_however_it_is_given(tmp_path):
    assert resolve(flagfile=recipe_file("3snet")) == resolve("3snet")
    (tmp_path / "mine.cfg").write_text("--views=3\n")
    assert resolve(tmp_path / "mine.cfg") == resolve("auto", views=3)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"epoch": 3}, "epoch"),
        ({"recipe": "fast", "epochs": 0}, "--epochs=0"),
        ({"recipe": "fast", "learning_rate": "nan"}, "--learning_rate=nan"),
        ({"recipe": "fast", "augment": "spin"}, "--augment=spin"),
        ({"recipe": "best"}, "--recipe=best"),
        ({"recipe": "glcm", "epochs": 3}, r"--epochs is for --method=transfer\|3snet"),
        ({"recipe": "gru_bilstm_svm", "augment": "flip"}, "--augment is for"),
        ({"recipe": "claro_ensemble", "members": "a,b", "epochs": 3}, "--epochs is for members"),
        ({"split": "holdout", "folds": 3}, "--folds is for --split=cv"),
        ({"recipe": "glcm", "train_per_class": 9}, "--train_per_class is for --protocol=paper"),
    ],
)
def test_a_bad_setting_is_named(settings, named):
    with pytest.raises(UserError, match=named):
        resolve(**settings)


def test_a_recipes_flags_do_not_pass_to_another_method(tmp_path):
    assert resolve("robust", method="glcm") == resolve(method="glcm")
    assert not {"framing", "views", "paper_split"} & resolve("glcm").flags.keys()
    (tmp_path / "mine.cfg").write_text("--method=glcm\n--epochs=3\n")
    with pytest.raises(UserError, match="--epochs is for"):
        resolve(tmp_path / "mine.cfg")


def test_class_map_renames_drops_and_ignores_case():
    mapping = map_classes(["EOS", "MYO", "Monocyte"], ["eo", "monocyte"], ["eos=EO", "MYO="])
    assert mapping == {"EOS": "eo", "MYO": "", "Monocyte": "monocyte"}


@pytest.mark.parametrize(
    ("pairs", "named"), [([], "EOS=CLASS"), (["EOS=x"], "classes are a, b"), (["EOS"], "form")]
)
def test_class_map_never_guesses(pairs, named):
    with pytest.raises(UserError, match=named):
        map_classes(["EOS"], ["a", "b"], pairs)
