"""The recipes and tasks that the commands are made of."""
