"""The entry of `tfds build cellavision2`. README.md is the data set's card."""

from leukemia_tf.records.builders import Cellavision2


class Builder(Cellavision2, skip_registration=True):
    name = "cellavision2"
