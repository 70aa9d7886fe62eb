"""A2C with an LSTM."""

from pydantic import Field

from algos.a2c import A2C, A2CSettings
from algos.algorithm import Units


class A2CLSTMSettings(A2CSettings):
    memory: Units = Field(64, ge=1)
    """LSTM units."""


class A2CLSTM(A2C):
    """A2C with memory. Gradients flow back through each cycle's steps."""

    Settings = A2CLSTMSettings
