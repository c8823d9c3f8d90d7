"""The scorers of a text. A new one goes at the end of the list, since saved stackers hold a weight for each row."""

from functools import reduce

from streamclf.heads.single.scorers import prior, words
from streamclf.heads.single.scorers.scorer import joined

BLEND = reduce(joined, [prior.SCORER, words.SCORER])
