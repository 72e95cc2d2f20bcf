"""3SNet (Yadav et al. 2023), trained from random weights."""

import keras

from leukemia_tf.methods.network import Network
from leukemia_tf.models.three_snet import three_snet
from leukemia_tf.runs.recipes import ThreeSNetRecipe


class ThreeSNet(Network):
    recipe: ThreeSNetRecipe
    # Depthwise convolutions and pooling are bound by memory, not by arithmetic.
    gains_on_cpu = False

    def build(self) -> keras.Model:
        return three_snet(self.recipe.image_size, self.recipe.channels, len(self.classes))
