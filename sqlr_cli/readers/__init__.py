"""Files and in-memory tables become samples, columns and blocks of features. No statistics."""
