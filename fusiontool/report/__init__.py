"""The HTML page builder and the plot style."""
