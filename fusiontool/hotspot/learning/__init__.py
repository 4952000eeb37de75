"""From tracks to labels: the network, the classifier and their scores."""
