"""HTML reports and their figures, drawn from a run's files. No TensorFlow."""
