"""The entry of `tfds build leukemia_scenarios`. README.md is the data set's card."""

from leukemia_tf.records.builders import LeukemiaScenarios


class Builder(LeukemiaScenarios, skip_registration=True):
    name = "leukemia_scenarios"
