"""Holds an op against a user's own function."""
