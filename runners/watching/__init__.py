"""Seeing a player play: in a window, in a file, or against a person."""
