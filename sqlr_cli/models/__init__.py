"""Null models: what a trait is when no feature has an effect."""
