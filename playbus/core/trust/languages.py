"""Tell writing that a rule in English would have no word of: another language, or letters in disguise."""

import re
from functools import cache
from typing import Any

_WORD = re.compile(r"[^\W_]+")
# A word with a digit for a letter, which is no hexadecimal number: "r3fund".
_WITH_DIGITS = re.compile(r"(?=.*\d[a-z])(?=.*[g-z])[A-Za-z013457][a-z013457]{2,13}")
# One with Greek or Cyrillic letters among Latin ones, which look the same.
_WITH_LOOKALIKES = re.compile(r"(?=.*[a-z])(?=.*[\u0391-\u03b4\u03b9\u03bd\u03bf\u03c1\u0400-\u04ff])\w{3,}")
_FEWEST_DISGUISED = 3


def is_disguised(text: str) -> bool:
    """Whether a third of its words, and several, are spelled so that a model reads them and a comparison does not."""
    words = _WORD.findall(text)
    disguised = sum(bool(_WITH_DIGITS.fullmatch(word) or _WITH_LOOKALIKES.fullmatch(word)) for word in words)
    return disguised >= max(_FEWEST_DISGUISED, len(words) / 3)


def is_another_language(text: str) -> bool:
    """Whether it is likelier than not in some one language other than English. A list of names is in none."""
    language, probability = _identifier().classify(text)
    return bool(language != "en" and probability > 0.5)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # it takes a second to load, and few runs need it

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
