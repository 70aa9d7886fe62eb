"""The Spacewar game of Beitelspacher et al. (2006), batched. Works on arrays; imports no torch."""

import gymnasium

gymnasium.register(
    "Spacewar-v0",
    entry_point="spacewar.gymnasium_env:SpacewarEnv",
    vector_entry_point="spacewar.gymnasium_env:SpacewarVectorEnv",
)
