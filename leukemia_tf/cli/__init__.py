"""The absl programs behind `tools/` and `leukemia-tf`."""
