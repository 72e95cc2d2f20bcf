"""The entry of `tfds build all_idb2`. README.md is the data set's card."""

from leukemia_tf.records.builders import AllIdb2


class Builder(AllIdb2, skip_registration=True):
    name = "all_idb2"
