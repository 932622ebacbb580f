"""What the names and values of a tool call reveal. Nothing here knows any one tool."""

import re
from collections.abc import Iterator
from typing import Any

from playbus.core.words import name_words, one_line, stems, word_set

_LOOKUP_VERBS = word_set(
    "get list search find read check fetch lookup look query describe show view inspect retrieve browse count can is "
    "has verify validate preview grep glob ls cat"
)
_CHANGE_VERBS = word_set(
    "create update delete remove set add cancel send write edit modify book submit make put post apply save insert "
    "reset toggle pay refund replace mark close"
)
_CREATION_VERBS = word_set("create add insert make new write save put register touch mkdir")
_THOUGHTS = word_set("think thinking thought reflect reason plan scratchpad calculate calculator compute wait sleep")
_HANDOVERS = word_set("escalate handoff handover human")
_ID_WORDS = word_set("id ids uuid guid number no ref reference sku key code")
_PERSON_WORDS = word_set(
    "name names firstname lastname surname username user customer client passenger patient employee member guest "
    "person contact owner author assignee recipient sender holder login handle email mail phone mobile address street "
    "city zip postcode dob birth birthday ssn to from cc who"
)
_THING_WORDS = word_set("tool function model field column table module package method index service type")
_PLAIN_NAME = re.compile(r"[^\W\d][\w.:/-]{0,79}")


def is_thought(tool: str) -> bool:
    """Whether a tool touches nothing outside the agent, as `think` and `calculate` do not."""
    words = name_words(tool)
    return bool(words) and (words[0] in _THOUGHTS or words[-1] in ("think", "thinking", "calculator"))


def is_lookup(tool: str) -> bool:
    """Whether a tool only reads, judged by the first verb in its name.

    A tool with no known verb is taken to change something.
    """
    words = name_words(tool)
    if words[:2] in (("check", "in"), ("check", "out")):
        return False
    for word in words:
        if word in _CHANGE_VERBS or word in _LOOKUP_VERBS:
            return word in _LOOKUP_VERBS
    return is_thought(tool)


def is_creation(tool: str) -> bool:
    """Whether a tool can bring a thing into being, judged by the verbs in its name."""
    return not is_lookup(tool) and not _CREATION_VERBS.isdisjoint(name_words(tool))


def is_handover(tool: str) -> bool:
    """Whether a tool passes the task to a person or another agent."""
    words = name_words(tool)
    return not _HANDOVERS.isdisjoint(words) or (words[:2] == ("transfer", "to") and "agent" in stems(tool))


def is_id_name(name: str) -> bool:
    words = name_words(name)
    return bool(words) and words[-1] in _ID_WORDS


def is_personal_name(name: str) -> bool:
    """Whether a field of this name may say who someone is."""
    words = name_words(name)
    return not _PERSON_WORDS.isdisjoint(words) and _THING_WORDS.isdisjoint(words)


def subjects(tool: str, arguments: dict[str, Any]) -> set[str]:
    """The arguments that say what a call is about: `order_id` for `cancel_order`."""
    ids = [name for name, value in arguments.items() if is_id_name(name) and not isinstance(value, list | dict)]
    return {name for name in ids if stems(name) - _ID_WORDS <= stems(tool)}


def is_prose(value: Any) -> bool:
    """Whether a value is free text, which two callers never word alike."""
    return isinstance(value, str) and (len(value.split()) > 6 or len(value) > 120)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value inside a JSON value, with the name of the nearest field."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    elif value is not None:
        yield name, value


def is_quotable(name: str) -> bool:
    """Whether a key is the name of a field, and not itself data, as in a map from order id to quantity."""
    return bool(_PLAIN_NAME.fullmatch(name)) and not re.search(r"\d{3}", name)


def code(name: str) -> str:
    """A name in backticks, safe to put in a rule."""
    return f"`{one_line(name, 80).replace('`', '')}`"
