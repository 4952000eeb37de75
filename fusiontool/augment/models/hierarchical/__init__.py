"""The default model, which draws a new shot of a class rather than its mean."""
