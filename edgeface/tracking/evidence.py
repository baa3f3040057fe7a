"""How a face earns a visit: a sequential test over looks that each show it to the detector differently.

A look-alike, such as a fold in a sleeve, fools the detector at one scale and position and is gone at the
next or in a mirror. A hard face scores middling in most of them. So the sum counts, not one high score.
"""

from dataclasses import dataclass

FAINT = 0.35  # of the threshold: a look that scores this adds nothing, and a lower one counts against
MISS = -FAINT / (1 - FAINT)  # the weight of a look that finds nothing


@dataclass(frozen=True, slots=True)
class ScoreLevels:
    threshold: float

    @property
    def doubtful(self) -> float:
        """The score that earns more looks."""
        return self.threshold / 2

    @property
    def faint(self) -> float:
        """The score that continues a track."""
        return FAINT * self.threshold

    def weigh(self, score: float) -> float:
        """1 for a look that reaches the threshold, falling to MISS as the score falls to 0."""
        share = 1.0 if score >= self.threshold else score / self.threshold
        return (share - FAINT) / (1 - FAINT)
