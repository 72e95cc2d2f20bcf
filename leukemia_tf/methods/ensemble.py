"""A vote among networks that were trained on the same fold (Claro et al. 2022)."""

import keras
import numpy as np

from leukemia_tf.methods import hardware
from leukemia_tf.methods.combination import Combination
from leukemia_tf.methods.contract import Context, Fit
from leukemia_tf.models.combinations import voting_classifier
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.recipes import EnsembleRecipe


class Ensemble(Combination):
    """Nothing is trained: fitting puts the members in the order that breaks ties."""

    recipe: EnsembleRecipe

    def build(self) -> keras.Model:
        networks = [member.serving_model().network for member in self.members]
        return voting_classifier(networks, self.recipe.voting)

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        self.adopt(context.members)
        part, images = (
            ("train", train) if context.protocol == "paper" else ("validation", validation)
        )
        accuracies = [
            float(np.mean(member.predict(images).logits.argmax(axis=1) == images.targets))
            for member in self.members
        ]
        order = np.argsort(np.negative(accuracies), kind="stable")
        self.members = [self.members[index] for index in order]
        with hardware.precision("float32"):
            self.network = self.build()
        ranking = [{"name": context.members[i].name, "accuracy": accuracies[i]} for i in order]
        details = {"members": ranking, "ranked_on": part, "parameters": self.network.count_params()}
        return Fit(details=details)

    def explain(self, images: Images) -> None:
        """A vote has no gradient. The members' own runs can be explained."""
