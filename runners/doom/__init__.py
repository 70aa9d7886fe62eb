"""ViZDoom's Defend the Center, and the study that compares agents on it."""
