"""A dense classifier on the joined feature maps of fine-tuned networks (Claro et al. 2022)."""

import tempfile
from pathlib import Path

import keras

from leukemia_tf import cache
from leukemia_tf.methods import hardware
from leukemia_tf.methods.combination import Combination
from leukemia_tf.methods.contract import Context, Fit
from leukemia_tf.methods.feature_store import FeatureStore, extractor
from leukemia_tf.methods.training import fit_network
from leukemia_tf.methods.transfer import Transfer
from leukemia_tf.methods.weights import load_weights, save_weights
from leukemia_tf.models.combinations import joined_features, multilevel_classifier, multilevel_head
from leukemia_tf.records.image_set import ImageSet

_HEAD = "head.weights.h5"


class Multilevel(Combination):
    """The branches stay as their own runs left them, so they run once for all epochs."""

    member_type = Transfer
    member_kind = "a single backbone (--method=transfer)"
    # The head is float32 under any policy.
    gains_on_cpu = False

    def build(self) -> keras.Model:
        self.features = joined_features([member.network for member in self.members])
        self.head = self._new_head()
        return multilevel_classifier(self.features, self.head)

    def _new_head(self) -> keras.Model:
        return multilevel_head([member.network for member in self.members])

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        self.adopt(context.members)
        with hardware.precision("float32"):
            self.network = self.build()
        joined = extractor(keras.Model(self.features.input, self.features.output["joined"]))
        # No other fold has these branches, so their features are not worth keeping.
        with tempfile.TemporaryDirectory(
            prefix="multilevel-", dir=cache.place("features").parent
        ) as folder:
            store = FeatureStore(Path(folder), self.framing, joined)
            feeds = store.feed(train), store.feed(validation)
            head, result = self.trained(
                lambda: (self._new_head(), ()),
                self._new_head,
                lambda head, _: fit_network(head, *feeds, self.recipe, context),
                context,
            )
        self.head.set_weights(head.get_weights())
        return Fit(result.history, result.details | {"parameters": self.network.count_params()})

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_weights(self.head, folder / _HEAD)

    def load(self, folder: Path) -> None:
        super().load(folder)
        load_weights(self.head, folder / _HEAD)
