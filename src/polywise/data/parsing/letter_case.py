"""Which labels are one level in different letter case."""

import re

_SHORT_WORDS = frozenset({"no", "ok", "on", "up"})
_REPEATED_LETTERS = re.compile(r"(?:(.)\1+(?!\1))+")  # genotypes and credit ratings: Aabb, AAA


def fold_label_case(label: str) -> str:
    """Return the lowercase form of a word, so that Good equals good. A code such as Aa or mPa is unchanged."""
    lowercase = label.lower()
    is_word = sum(map(str.isalpha, label)) >= 3 or lowercase in _SHORT_WORDS
    has_regular_case = all(word[1:] == word[1:].lower() or word.isupper() for word in re.split(r"[\W_]+", label))
    return lowercase if is_word and has_regular_case and not _REPEATED_LETTERS.fullmatch(lowercase) else label
