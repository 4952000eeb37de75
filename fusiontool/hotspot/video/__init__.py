"""Videos: streaming them from disk and simulating them."""
