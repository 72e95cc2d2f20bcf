"""The entry of `tfds build jtsc`. README.md is the data set's card."""

from leukemia_tf.records.builders import Jtsc


class Builder(Jtsc, skip_registration=True):
    name = "jtsc"
