"""The commands, each from its options to its results. The CLI and the API both call these."""
