"""The entry of `tfds build aml_lmu`. README.md is the data set's card."""

from leukemia_tf.records.builders import AmlLmu


class Builder(AmlLmu, skip_registration=True):
    name = "aml_lmu"
