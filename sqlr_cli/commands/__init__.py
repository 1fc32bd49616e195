"""Each command, from its request to its results."""
