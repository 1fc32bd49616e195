"""The tests of features, of sets and of features given others, for any null model."""
