"""Double DQN with a dueling head (Wang et al. 2016)."""

from algos.ddqn import DDQN, DDQNSettings


class DuelingSettings(DDQNSettings):
    dueling: bool = True


class Dueling(DDQN):
    """Double DQN whose head has one stream for the state's value and one for the advantages."""

    Settings = DuelingSettings
