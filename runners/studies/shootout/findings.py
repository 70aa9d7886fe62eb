"""The report's findings, each as a test of the mean curves: whether it holds, and the figures."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runners.studies.shootout.curves import Curves

Verdict = tuple[bool, str]
_BADLY = 2 / 3  # of the base settings' lifetime; the report's two have about a half
_GAMMAS = ("0.99", "0.9999", "0.99999999")


def _sarsa_beats_the_heuristics(curves: Curves) -> Verdict:
    best = max(curves.end("together", name) for name in curves.players("together")[2:])
    sarsa = curves.end("together", "Sarsa")
    return sarsa > best, f"{sarsa:.0f} s, against {best:.0f} s for the best"


def _does_badly(experiment: str, curves: Curves) -> Verdict:
    share = curves.end(experiment) / curves.end("sarsa")
    return share < _BADLY, f"it ends at {share:.0%} of the base settings' lifetime"


def _olgarb_leads_and_is_passed(curves: Curves) -> Verdict:
    lead = (curves.of("together", "OLGARB") - curves.of("together", "Sarsa")).mean(axis=0)
    if not (ahead := np.flatnonzero(lead > 0)).size:
        return False, "it never leads"
    until = curves.epoch_ends[ahead[-1]]
    return until < curves.games, f"it leads by up to {lead.max():.0f} s, last at {until:,} games"


def _highest_gamma_is_slowest(suffix: str, curves: Curves) -> Verdict:
    means = [curves.of(f"olgarb-{gamma.replace('.', '_')}{suffix}").mean() for gamma in _GAMMAS]
    listed = ", ".join(f"{mean:.0f}" for mean in means)
    return means[-1] == min(means), f"means over all games, by rising γ: {listed} s"


def _tabular_beats_only_random(curves: Curves) -> Verdict:
    learner, *others = curves.players("tabular")
    own = curves.end("tabular", learner)
    beaten = [name for name in others if curves.end("tabular", name) < own]
    return beaten == ["random"], f"at {own:.0f} s it beats {', '.join(beaten) or 'none'}"


FINDINGS: dict[str, Callable[[Curves], Verdict]] = {
    "Sarsa(λ) beats every heuristic": _sarsa_beats_the_heuristics,
    "α 0.001 does badly": partial(_does_badly, "sarsa-alpha-0_001"),
    "γ 0.9 does badly": partial(_does_badly, "sarsa-gamma-0_9"),
    "OLGARB leads early and is passed": _olgarb_leads_and_is_passed,
    "OLGARB's highest γ learns slowest": partial(_highest_gamma_is_slowest, ""),
    "The same, with weight decay": partial(_highest_gamma_is_slowest, "-decay"),
    "Tabular Q beats only RANDOM": _tabular_beats_only_random,
}
