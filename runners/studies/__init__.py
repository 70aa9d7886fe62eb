"""Whole experiments that are built on the rest, which imports none of them."""
