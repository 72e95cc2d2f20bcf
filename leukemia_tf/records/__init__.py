"""TFDS builders, tf.data input and augmentation."""
