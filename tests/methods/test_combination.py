import numpy as np
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.methods.contract import Member
from leukemia_tf.methods.registry import new_method
from leukemia_tf.storage import data_dir
from tests.methods.small_networks import (
    CLASSES,
    assert_stored_and_served_alike,
    fitted,
    small_recipe,
    tinted_images,
)


def member_that_always_says(label, **flags):
    method = new_method(small_recipe(**flags), CLASSES)
    method.network = method.build()
    head = method.network.get_layer("logits")
    head.set_weights([head.kernel.numpy() / 100, 2 * np.eye(3)[label]])
    return Member(CLASSES[label], method, [])


@pytest.fixture(scope="module")
def members():
    return tuple(member_that_always_says(label) for label in range(3))


@pytest.mark.parametrize(("protocol", "winner"), [("grouped", "blue"), ("paper", "green")])
def test_a_tie_goes_to_the_best_member_on_the_protocols_part(members, protocol, winner, tmp_path):
    images = tinted_images(tmp_path)
    train, validation = images.take([0, 1, 2, 4]), images.take([6, 7, 8, 11])
    recipe = small_recipe(method="ensemble")
    method, fit = fitted(tmp_path, train, validation, recipe, members=members, protocol=protocol)
    assert fit.details["members"][0] == {"name": winner, "accuracy": 0.5}
    assert (method.predict(images).logits.argmax(axis=1) == CLASSES.index(winner)).all()


@pytest.mark.slow
@pytest.mark.parametrize("voting", ["majority", "soft"])
def test_an_ensemble_is_stored_and_served_as_one_model(members, voting, tmp_path):
    images = tinted_images(tmp_path)
    recipe = small_recipe(method="ensemble", voting=voting)
    method, _ = fitted(tmp_path, images, images.take([1]), recipe, members=members[:2])
    assert_stored_and_served_alike(method, images, tmp_path)


@pytest.mark.slow
def test_multilevel_learns_leaves_its_members_alone_and_is_one_model(members, tmp_path):
    images = tinted_images(tmp_path)
    before = [member.method.network.get_weights() for member in members[:2]]
    recipe = small_recipe(method="multilevel", epochs=15, learning_rate=0.02)
    method, _ = fitted(tmp_path, images, images, recipe, members=members[:2])
    unseen = tinted_images(tmp_path, seed=1)
    assert (method.predict(unseen).logits.argmax(axis=1) == unseen.targets).all()
    for member, weights in zip(members[:2], before, strict=True):
        assert all(map(np.array_equal, member.method.network.get_weights(), weights))
    assert not list(data_dir().rglob("multilevel-*"))
    assert method.explain(images.take([0]))[0].shape == (224, 224, 3)
    assert_stored_and_served_alike(method, images, tmp_path)


def test_members_that_do_not_fit_together_are_refused(members, tmp_path):
    def refusal(method, *chosen):
        with pytest.raises(UserError) as error:
            fitted(tmp_path, None, None, small_recipe(method=method), members=chosen)
        return str(error.value)

    def other(classes=CLASSES, **flags):
        return Member("other", new_method(small_recipe(**flags), classes), [])

    first = members[0]
    assert "two or more" in refusal("ensemble", first)
    assert "other has --image_size=48" in refusal("ensemble", first, other(image_size=48))
    assert "--framing=cell" in refusal("ensemble", first, other(framing="cell"))
    assert "other classes" in refusal("ensemble", first, other(CLASSES[::-1]))
    assert "Keras network" in refusal("ensemble", first, other(method="glcm"))
    assert "single backbone" in refusal("multilevel", first, other(method="3snet"))
