"""ViZDoom's Defend the Center."""
