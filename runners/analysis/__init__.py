"""Scoring players, comparing runs over seeds, and showing both."""
