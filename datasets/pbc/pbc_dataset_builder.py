"""The entry of `tfds build pbc`. README.md is the data set's card."""

from leukemia_tf.records.builders import Pbc


class Builder(Pbc, skip_registration=True):
    name = "pbc"
