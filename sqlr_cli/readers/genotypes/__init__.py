"""The formats of genotypes."""
