"""The entry of `tfds build folder`. README.md is the data set's card."""

from leukemia_tf.records.builders import Folder


class Builder(Folder, skip_registration=True):
    name = "folder"
