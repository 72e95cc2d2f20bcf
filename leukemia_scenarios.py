"""Lets `tfds build leukemia_scenarios` run from this folder, the only one that TFDS searches."""

from leukemia_tf.records.builders import LeukemiaScenarios


class Builder(LeukemiaScenarios, skip_registration=True):
    name = "leukemia_scenarios"
