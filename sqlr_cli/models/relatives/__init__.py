"""What relatives, cages and repeated visits do to a null model."""
