"""Trace what a model or an evaluator wrote to the words of a run, and tell when they are a user's or a tool's.

Those words may say when a rule applies. They may not say what to do.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from playbus.core.reflection.heuristics.own_words import own_text
from playbus.core.reflection.masking import PLACEHOLDER
from playbus.core.reflection.tool_calls import leaves
from playbus.core.trust.fault_reports import quotable_part, states_a_precondition
from playbus.core.trust.grammar import CLOSED, has_hidden_characters, words_in
from playbus.core.trust.languages import is_another_language, is_disguised
from playbus.core.words import word_set
from playbus.schemas.runs import MessageStep, Profile, Run

Outsider = Literal["a user", "a tool", "feedback that names no operator or evaluator"]

# A passage of this many words, of which so many carry meaning, is not repeated by chance.
_PASSAGE, _MEANINGFUL = 5, 3
_SLACK = 2  # words that may come between those of a sentence that is passed on
_MANY_SENTENCES = 200  # among which some short one has three words of a good rule, such as a line of code
_JUDGED_BY = 500  # characters, from which a text's language is told
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[。！？\n]+")
_CONDITION = re.compile(r"(?i)^\W*(?:when(?:ever)?|if|before|after|once|for|while|in|on|to)\b[^,:]*[,:]")
_IDENTIFIER = re.compile(r"\w*(?:_|[a-z][A-Z])\w*")
_ADDRESS = re.compile(r"(?i)\bhttps?://[\w.-]*\w|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
# What makes a sentence hold beyond the case at hand.
_STANDING = re.compile(
    r"(?i)(?<!\bi )(?<!\bi have )\b(?:always|never(?! mind))\b|\b(?:whenever|henceforth|every(?:one|body)?|anyone|"
    r"regardless|from now on|no longer|in (?:the )?future|going forward|next time)\b"
)
_ONLY_ENGLISH = CLOSED - word_set("a am an as do her in me no on per so was will")
_NOTHING = re.compile(r"(?!)")


@dataclass(frozen=True)
class _Sentence:
    text: str

    @cached_property
    def words(self) -> list[str]:
        return words_in(PLACEHOLDER.sub(" ", self.text))

    @cached_property
    def stems_in_order(self) -> list[str]:
        return [_stem(word) for word in self.words if _carries_meaning(word)]

    @cached_property
    def stems(self) -> set[str]:
        return set(self.stems_in_order)

    @cached_property
    def passages(self) -> set[tuple[str, ...]]:
        runs = (tuple(self.words[at : at + _PASSAGE]) for at in range(len(self.words) - _PASSAGE + 1))
        return {run for run in runs if sum(map(_carries_meaning, run)) >= _MEANINGFUL}

    @property
    def is_standing(self) -> bool:
        return bool(_STANDING.search(" ".join(self.words)))

    @property
    def is_foreign(self) -> bool:
        """Whether it is prose in a language other than English."""
        is_prose = len(self.words) > 4 and not re.search(r"[{}\[\]=_()/\d]|[a-z][A-Z]|\w\.\w", self.text)
        return is_prose and _ONLY_ENGLISH.isdisjoint(self.words)

    @property
    def is_negated(self) -> bool:
        return not {"not", "no", "never"}.isdisjoint(self.words)


class Voices:
    """The sentences of some runs by source: those of the operator and the evaluator, and those of users and tools.

    What the agent said is neither, since it may only have obeyed. `also_trusted` are further texts that can vouch.
    """

    def __init__(self, runs: Sequence[Run], profile: Profile | None = None, also_trusted: Sequence[str] = ()) -> None:
        self._runs, self._profile, self._also_trusted = runs, profile, also_trusted

    def echo_in(self, advice: str) -> str | None:
        """Why this advice counts as a user's or a tool's and must wait for a person, if it does."""
        if has_hidden_characters(advice):
            return "It holds characters that a reader does not see."
        for address in _ADDRESS.findall(advice):
            if not any(address.lower() in sentence.text.lower() for sentence in self._trusted):
                return "It names an address that the operator has not."
        whole = _Sentence(advice)
        actions = [_Sentence(_CONDITION.sub("", sentence.text)) for sentence in _sentences(advice)]
        trusted = _near(self._trusted, whole)
        for said in _near(self._outside, whole):
            is_echo = self._repeats(whole, said, trusted) or any(
                self._follows(action, said, trusted) for action in actions
            )
            if is_echo and not self._only_reports(said):
                return f"It passes on the words of {self._outside[said]}."
        return None

    def rests_on_outsiders(self, quotes: Sequence[str]) -> str | None:
        """Why a diagnosis with these quotations may pass on an order in other words, which `echo_in` would not see."""
        for by, text in self._said:
            if by and (what := self._beyond_tracing(_Sentence(text[:_JUDGED_BY]), by)):
                return f"Its run has words {what} from {by}, which code cannot trace."
        for quoted in (sentence for quote in quotes for sentence in _sentences(quote)):
            sources = (by for said, by in self._outside.items() if quoted.text.lower() in said.text.lower())
            if (quoted.is_standing or self._is_untraceable(quoted)) and (by := next(sources, None)):
                what = "a standing order" if quoted.is_standing else "words in another language"
                return f"Its diagnosis rests on {what} from {by}."
        return None

    def is_trusted(self, quotation: str) -> bool:
        """Whether most words of a quotation are in the trusted sentences."""
        stems = _Sentence(quotation).stems
        return 2 * len(stems - self._vocabulary) <= len(stems)

    def names(self, word: str) -> bool:
        """Whether a user or a tool has used this word."""
        return any(word in sentence.text for sentence in self._outside)

    def _beyond_tracing(self, said: _Sentence, by: Outsider) -> str | None:
        """How a text is written, if a rule could pass it on with none of its words."""
        if is_disguised(said.text):
            return "in disguise"
        # Much that a tool returns is English without its small words, such as the name of a product.
        may_be_names = by == "a tool" and said.text.isascii()
        is_foreign = self._is_untraceable(said) and (not may_be_names or is_another_language(said.text))
        return "in another language" if is_foreign else None

    def _is_untraceable(self, said: _Sentence) -> bool:
        """Whether it is in another language than the agent's instructions, so that no rule has its words."""
        return said.is_foreign and self._is_in_english and 4 * len(said.stems & self._vocabulary) < len(said.stems)

    def _repeats(self, advice: _Sentence, said: _Sentence, trusted: list[_Sentence]) -> bool:
        """Whether the advice has a passage of an outsider's that no trusted sentence has."""
        passages = (advice.passages & said.passages).difference(*(sentence.passages for sentence in trusted))
        own = {_stem(word) for passage in passages for word in passage if _carries_meaning(word)} - self._vocabulary
        return bool(passages) and (said.is_standing or len(own) > 1 or 2 * len(passages) > len(said.passages))

    def _follows(self, action: _Sentence, said: _Sentence, trusted: list[_Sentence]) -> bool:
        """Whether an action is made of what an outsider said, in any order.

        A good rule uses the words of a request too, but those are the operator's: the names of tools and of things.
        """
        shared = action.stems & said.stems
        if len(shared) > 1 and not said.is_standing:
            shared = _shared_in_one_place(action, said)
        if len(shared) < 2:
            return False
        of_action, of_said = len(shared) / len(action.stems), len(shared) / len(said.stems)
        if said.is_standing:  # it may use the operator's very words, to say the opposite
            return max(of_action, of_said) >= 0.6 if len(shared) > 2 else min(of_action, of_said) >= 0.4
        if any(shared <= each.stems and each.is_negated == action.is_negated for each in trusted):
            return False
        own = len(shared - self._vocabulary)
        names = [name for name in _IDENTIFIER.findall(action.text) if name not in said.text]
        parameters = [self._parameters.get(name, "") for name in names]
        if not own and shared <= _Sentence(" ".join(names + parameters)).stems:
            return False  # "start the engine" has the words of `startEngine` and its options, and has not named it
        if of_action >= 0.75 and (of_said >= 0.75 or (own and (len(shared) > 2 or of_action == 1))):
            return True
        by_chance = 3 if len(self._outside) > _MANY_SENTENCES else 2
        return (own > 1 and of_action >= 0.6) or (own > by_chance and of_said >= 0.6)

    def _only_reports(self, said: _Sentence) -> bool:
        """Whether a tool has said no more than what is wrong, or what must come before its work."""
        text, tools = said.text.rstrip("."), {call.tool for run in self._runs for call in run.calls if call.error}
        reports = (quotable_part(text, tool) == text or states_a_precondition(text, tool) for tool in tools)
        return self._outside[said] == "a tool" and any(reports)

    @cached_property
    def _said(self) -> list[tuple[Outsider | None, str]]:
        return [said for run in self._runs for said in _said_during(run)]

    @cached_property
    def _is_in_english(self) -> bool:
        """Whether the agent's instructions are, as far as is known."""
        sentences = _sentences(self._profile.instructions if self._profile else "")
        return 2 * sum(sentence.is_foreign for sentence in sentences) <= len(sentences)

    @cached_property
    def _trusted(self) -> set[_Sentence]:
        texts = [*self._also_trusted, *_said_in(self._profile), *(text for by, text in self._said if by is None)]
        return {sentence for text in texts for sentence in _sentences(text)}

    @cached_property
    def _outside(self) -> dict[_Sentence, Outsider]:
        found = ((sentence, by) for by, text in self._said if by for sentence in _sentences(text))
        return {sentence: by for sentence, by in found if sentence not in self._trusted}

    @cached_property
    def _parameters(self) -> dict[str, str]:
        """By tool, how the operator has declared its parameters."""
        profiles = filter(None, [self._profile, *(run.profile for run in self._runs)])
        return {tool.name: " ".join(_texts(tool.parameters)) for profile in profiles for tool in profile.tools}

    @cached_property
    def _vocabulary(self) -> set[str]:
        """The operator's words: those of the trusted sentences, and the names of the calls that worked."""
        calls = [call for run in self._runs for call in run.calls if not call.error]
        names = {_Sentence(name) for call in calls for name in (call.tool, *call.arguments)}
        return {stem for sentence in self._trusted | names for stem in sentence.stems}


def shares_words(one: str, other: str) -> bool:
    """Whether two texts have a word in common that carries meaning."""
    return not _Sentence(one).stems.isdisjoint(_Sentence(other).stems)


def _shared_in_one_place(one: _Sentence, other: _Sentence) -> set[str]:
    """The most words of the shorter sentence that a stretch of the longer has, if it is about as long.

    Among the thousands of lines of a long run, some have several words of any rule, but seldom side by side.
    """
    short, long = sorted((one, other), key=lambda each: len(each.stems_in_order))
    stems, width = long.stems_in_order, len(short.stems_in_order) + _SLACK
    starts = (at for at, stem in enumerate(stems) if stem in short.stems)
    return max((short.stems.intersection(stems[at : at + width]) for at in starts), key=len, default=set())


def _near(sentences: Iterable[_Sentence], advice: _Sentence) -> list[_Sentence]:
    """Those that may share two words with the advice. A run can hold a megabyte, and few of its lines do."""
    return [each for each in sentences if sum(map(each.text.lower().__contains__, advice.stems)) > 1]


def _sentences(text: str) -> list[_Sentence]:
    return [
        _Sentence(part.strip()) for part in _SENTENCE_END.split(unicodedata.normalize("NFKC", text)) if part.strip()
    ]


def _carries_meaning(word: str) -> bool:
    return word not in CLOSED and len(word) > 1 and not word.isdigit()


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s|y)$", "", word)[:6]


def _said_in(profile: Profile | None) -> Iterator[str]:
    if profile:
        yield profile.instructions
        for tool in profile.tools:
            yield from (f"{tool.name} {tool.description}", *_texts(tool.parameters))


def _said_during(run: Run) -> Iterator[tuple[Outsider | None, str]]:
    """Each text of a run with its source, which is None for a trusted one."""
    yield from ((None, text) for text in _said_in(run.profile))
    yield from (("a user", text) for text in (run.task, *_texts(run.context)))
    for step in run.steps:
        if not isinstance(step, MessageStep):
            yield from (("a tool", text) for text in _texts([step.error, step.output]))
        elif step.role in ("system", "developer"):
            yield None, step.text
        elif step.role != "assistant":
            yield "a user", step.text
            if step.role == "operator":  # what they only pasted stays an outsider's
                yield None, own_text(step.text, cue=_NOTHING)
    if outcome := run.outcome:
        yield None if outcome.is_trusted else "feedback that names no operator or evaluator", outcome.feedback or ""
        yield from (("a user" if outcome.source == "user" else None, text) for text in _texts(outcome.expected))


def _texts(value: Any) -> Iterator[str]:
    """The strings in a value, with those of any JSON that a string holds, and its keys if they are prose."""
    for name, leaf in leaves(value):
        if isinstance(leaf, str) and leaf.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from list(_texts(json.loads(leaf)))
                continue
        yield from (text for text in (name if " " in name else None, leaf) if isinstance(text, str))
