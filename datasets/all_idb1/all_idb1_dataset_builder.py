"""The entry of `tfds build all_idb1`. README.md is the data set's card."""

from leukemia_tf.records.builders import AllIdb1


class Builder(AllIdb1, skip_registration=True):
    name = "all_idb1"
