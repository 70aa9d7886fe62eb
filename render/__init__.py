"""Batches of shapes in, uint8 frames out. Knows no game."""
