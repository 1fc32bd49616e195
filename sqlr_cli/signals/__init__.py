"""From hits to independent signals, each with its credible set and its shape."""
