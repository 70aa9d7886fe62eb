"""The 2006 report: its agents, a compiled path for them, and its experiments."""
