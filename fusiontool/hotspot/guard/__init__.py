"""What is checked in every frame without tracks or a model: the camera's health, and limits."""
