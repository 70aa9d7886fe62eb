"""The report's findings, each as claims that are tested over the trials, and the figures."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runners.analysis.estimates import Estimate, is_above, mean
from runners.studies.shootout.curves import Curves

Verdict = tuple[list[bool | None], str]
_BADLY = 2 / 3  # of the base settings' lifetime; the report's two have about a half
_GAMMAS = ("0.99", "0.9999", "0.99999999")
_EARLY = 0.04  # of the games


def _outlives(one: np.ndarray, other: np.ndarray) -> bool | None:
    """Players that share their games are compared within each trial."""
    return is_above(mean(one - other), Estimate(0))


def _sarsa_beats_the_heuristics(curves: Curves) -> Verdict:
    sarsa, _, *others = (curves.ends("together", name) for name in curves.players("together"))
    evidence = f"{sarsa.mean():.0f} s, against {max(map(np.mean, others)):.0f} s for the best"
    return [_outlives(sarsa, each) for each in others], evidence


def _does_badly(experiment: str, curves: Curves) -> Verdict:
    own, base = curves.ends(experiment), curves.ends("sarsa")
    evidence = f"it ends at {own.mean() / base.mean():.0%} of the base settings' lifetime"
    return [is_above(mean(_BADLY * base), mean(own))], evidence


def _olgarb_leads_and_is_passed(curves: Curves) -> Verdict:
    early = round(_EARLY * len(curves.epoch_ends))
    begins = [curves.of("together", name)[:, :early].mean(axis=1) for name in ("OLGARB", "Sarsa")]
    ends = [curves.ends("together", name) for name in ("Sarsa", "OLGARB")]
    lead, lag = (np.subtract(*pair).mean() for pair in (begins, ends))
    games = curves.epoch_ends[early - 1]
    evidence = (
        f"its lead is {lead:.0f} s over the first {games:,} games, and {-lag:.0f} s at the end"
    )
    return [_outlives(*begins), _outlives(*ends)], evidence


def _highest_gamma_is_slowest(suffix: str, curves: Curves) -> Verdict:
    names = [f"olgarb-{gamma.replace('.', '_')}{suffix}" for gamma in _GAMMAS]
    means = [mean(curves.of(name).mean(axis=1)) for name in names]
    listed = ", ".join(f"{each.value:.0f}" for each in means)
    claims = [is_above(each, means[-1]) for each in means[:-1]]
    return claims, f"means over all games, by rising γ: {listed} s"


def _tabular_beats_only_random(curves: Curves) -> Verdict:
    ends = {name: curves.ends("tabular", name) for name in curves.players("tabular")}
    own = ends.pop(next(iter(ends)))
    beaten = [name for name, each in ends.items() if each.mean() < own.mean()]
    claims = [_outlives(own, ends.pop("random")), *(_outlives(each, own) for each in ends.values())]
    return claims, f"at {own.mean():.0f} s it beats {', '.join(beaten) or 'none'}"


FINDINGS: dict[str, Callable[[Curves], Verdict]] = {
    "Sarsa(λ) beats every heuristic": _sarsa_beats_the_heuristics,
    "α 0.001 does badly": partial(_does_badly, "sarsa-alpha-0_001"),
    "γ 0.9 does badly": partial(_does_badly, "sarsa-gamma-0_9"),
    "OLGARB leads early and is passed": _olgarb_leads_and_is_passed,
    "OLGARB's highest γ learns slowest": partial(_highest_gamma_is_slowest, ""),
    "The same, with weight decay": partial(_highest_gamma_is_slowest, "-decay"),
    "Tabular Q beats only RANDOM": _tabular_beats_only_random,
}
