"""Null models of many features at once, each as the outcome of one predictor."""
