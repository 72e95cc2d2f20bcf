"""What a network sees of an image, as TensorFlow graphs."""
