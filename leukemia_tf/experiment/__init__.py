"""The loop over folds, studies, and the Python API."""
