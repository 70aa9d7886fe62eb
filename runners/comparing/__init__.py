"""Comparing runs over seeds, after Agarwal et al. (2021)."""
