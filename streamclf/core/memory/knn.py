"""Keeping the nearest few examples of a search, and how they vote."""

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Records, Singles, inlined, kernel
from streamclf.core.memory.examples import RIVALS

# Closeness is the cosine for texts. For vectors it is the cosine or the negated squared distance.
NEIGHBOUR = np.dtype([("closeness", "f8"), ("slot", "i4"), ("label", "i4")])


@inlined
def offer(nearest: Records, found: int, closeness: float, slot: int, label: int) -> int:
    """Keeps the first `found` of `nearest` sorted, the newer first among equals, and returns how many there are."""
    at = found
    while at and (
        closeness > nearest[at - 1].closeness
        or (closeness == nearest[at - 1].closeness and slot > nearest[at - 1].slot)
    ):
        if at < len(nearest):
            nearest[at] = nearest[at - 1]
        at -= 1
    if at < len(nearest):
        nearest[at].closeness, nearest[at].slot, nearest[at].label = closeness, slot, label
    return min(found + 1, len(nearest))


@kernel
def vote_by_majority(nearest: Records, shares: Floats) -> int:
    """Each label's share of the neighbours. Returns the winner: in a tie, the label of the nearer neighbour."""
    for label in range(len(shares)):
        shares[label] = 0.0
    for neighbour in nearest:
        shares[neighbour.label] += 1 / len(nearest)
    winner = nearest[0].label if len(nearest) else MISSING
    for neighbour in nearest:
        if shares[neighbour.label] > shares[winner]:
            winner = neighbour.label
    return int(winner)


@kernel
def vote_by_similarity(nearest: Records, votes: Singles, best: Singles) -> None:
    total = 0.01
    for neighbour in nearest:
        total += neighbour.closeness**2
    for neighbour in nearest:
        votes[neighbour.label] += neighbour.closeness**2 / total
        best[neighbour.label] = max(best[neighbour.label], neighbour.closeness)


@kernel
def vote_by_distance(nearest: Records, examples: Records, votes: Singles, best: Singles, steps: Singles) -> None:
    """Distances have no natural unit, so each neighbour is weighed against the nearest and the farthest.

    `steps` sums the linear steps that the neighbours took, and so mends what the blend got wrong nearby.
    """
    if not len(nearest):
        return
    top = nearest[0].closeness
    spread = top - nearest[len(nearest) - 1].closeness + 1e-30
    total = 0.0
    for neighbour in nearest:
        weight, example = np.exp(2 * (neighbour.closeness - top) / spread), examples[neighbour.slot]
        total += weight
        votes[neighbour.label] += weight
        best[neighbour.label] = max(best[neighbour.label], weight)
        steps[neighbour.label] += weight * example.pull
        for rival in range(RIVALS):
            steps[example.rivals[rival]] -= weight * example.pushes[rival]
    for label in range(len(votes)):
        votes[label] /= total
