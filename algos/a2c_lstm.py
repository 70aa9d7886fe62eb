"""A2C with an LSTM."""

from algos.a2c import A2C, A2CSettings
from algos.algorithm import Count


class A2CLSTMSettings(A2CSettings):
    memory: Count = 64
    """LSTM units."""


class A2CLSTM(A2C):
    """A2C with memory. Gradients flow back through each cycle's steps."""

    Settings = A2CLSTMSettings
