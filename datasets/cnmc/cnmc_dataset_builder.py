"""The entry of `tfds build cnmc`. README.md is the data set's card."""

from leukemia_tf.records.builders import Cnmc


class Builder(Cnmc, skip_registration=True):
    name = "cnmc"
