"""The logistic and ordered models, and their score tests."""
