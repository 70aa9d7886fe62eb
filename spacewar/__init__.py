"""The Spacewar game of Beitelspacher et al. (2006), batched. Works on arrays; imports no torch."""
