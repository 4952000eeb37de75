"""The thesis's method: a fine-tuned ResNet50, and a classifier on its features."""
