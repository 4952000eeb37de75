"""Student-t process regression on a regular grid in O(T)."""
