"""Differences between two rules that embeddings and NLI models overlook, found from their words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations, product, takewhile

from playbus.learning import guard_words as english
from playbus.learning.guard_reading import Part, Rule, Token
from playbus.learning.words import join, one_line

_CUMULATIVE = {english.stem(word) for word in english.CUMULATIVE}
_NEGATION = re.compile(r"\b(?:do not|don't|never|not|avoid)\s+|n't\b", re.IGNORECASE)
_SHORT_RULE = 12


@dataclass(frozen=True)
class Difference:
    """Why two rules are not the same."""

    reason: str
    clash: bool = False
    """The words alone show that both cannot be followed."""
    undone: tuple[str, str] | None = None
    """The rules with this difference taken out. If they then agree, they clash."""
    choice: bool = False
    """They may name two values for one thing."""


def separate(a: Rule, b: Rule) -> Difference | None:
    guards = (_examples, _cases, _order, _polarity, _swap, _opposites, _numbers, _identifiers, _names, _logic)
    return next(filter(None, (guard(a, b) for guard in guards)), None)


def missing(rule: Rule, other: Rule, part: Part | None = None) -> set[str]:
    """What the rule says, its reasons aside, that the other has no word for."""
    absent = rule.keys(part) - other.everything
    return {key for key in absent if not any(_alike(key, word) for word in other.everything)}


def denies_more(a: Rule, b: Rule) -> bool:
    """Whether one forbids a thing that the other speaks of freely. "Never leave X" may still mean "remove X"."""
    return bool(_flipped(a, b) or _flipped(b, a))


def rivals(a: Rule, b: Rule) -> bool:
    """Whether they could be two answers to one question. NLI finds a contradiction in any two unlike rules."""
    if (_forbids(a) and _forbids(b)) or max(len(a.keys("demand")), len(b.keys("demand"))) > _SHORT_RULE:
        return False
    if _forbids(a) == _forbids(b) and _verb(a) in _CUMULATIVE and _verb(b) in _CUMULATIVE:
        return False
    if missing(a, b, "condition") and missing(b, a, "condition"):
        return False
    changes = _changes(a, b)
    if len(a.keys() & b.keys()) * 2 < max(len(a.keys()), len(b.keys())) and _verb(a) != _verb(b):
        return True
    if len(changes) != 1:
        return not changes
    return _verb(a) != _verb(b) or _is_a_value(a, changes[0][0][0])


def _is_a_value(rule: Rule, token: Token) -> bool:
    """Whether the word says how a thing is done, and not to what or in which case."""
    before = [t.key for t in rule.tokens[: next(at for at, t in enumerate(rule.tokens) if t is token)]]
    lead = next((key for key in reversed(before) if key in english.PREPOSITIONS | english.CHOOSING), None)
    if english.CHOOSING & set(before) - {"is", "are", "be"}:
        return lead in english.CHOOSING | {"as"}
    return token.part == "demand" and lead not in {None, "for", "of", "about", "from"}


def _nothing_else(a: Rule, b: Rule, differing: set[str]) -> bool:
    """Whether, those words aside, one rule covers all that the other speaks of."""
    return not (missing(a, b) - differing and missing(b, a) - differing)


def _replacing(a: Rule, b: Rule, theirs: str, ours: str) -> tuple[str, str]:
    return a.core, re.sub(rf"(?<!\w){re.escape(theirs)}(?!\w)", lambda _: ours, b.core)


def _examples(a: Rule, b: Rule) -> Difference | None:
    if len(set(a.quoted) - set(b.quoted)) > 1 and len(set(b.quoted) - set(a.quoted)) > 1:
        return Difference("They tie different examples to different answers.")
    return None


def _order(a: Rule, b: Rule) -> Difference | None:
    for (first, second), (early, late) in product(_steps(a), _steps(b)):
        if first & late and second & early and len(first & late | second & early) > len(first & early | second & late):
            reason = "They put the same steps in opposite orders."
            return Difference(reason, clash=_nothing_else(a, b, {"second", "last"}), choice=True)
    return None


def _steps(rule: Rule) -> Iterator[tuple[set[str], set[str]]]:
    """Pairs of what comes earlier and what comes later."""
    for clause in _clauses(rule):
        keys = [token.key for token in clause]
        for at, key in enumerate(keys):
            if key not in english.SEQUENCE and not (key == "first" and {"second", "last"} & set(keys[at:])):
                continue
            left, right = clause[:at], clause[at + 1 :]
            if not any(token.matters for token in left) and "," in keys[at:]:
                comma = keys.index(",", at)
                left, right = clause[comma:], clause[at:comma]
            one, other = ({token.key for token in side if token.matters} for side in (left, right))
            forbidden = any(token.matters and token.denied is not False for token in left[-3:])
            backwards = (key == "after") != (forbidden and key != "then")
            yield (other - one, one - other) if backwards else (one - other, other - one)


def _clauses(rule: Rule) -> Iterator[list[Token]]:
    for sentence in rule.sentences:
        clause: list[Token] = []
        for token in sentence:
            if token.key == ":":
                yield clause
                clause = []
            elif token.part != "reason":
                clause.append(token)
        yield clause


def _polarity(a: Rule, b: Rule) -> Difference | None:
    for one, other in ((a, b), (b, a)):
        flipped = _flipped(one, other)
        for denial in _denials(one):
            if denial[0] in flipped and (len(flipped & set(denial)) * 2 > len(set(denial)) or _forbids(one)):
                reason = f"One rules out {_quote(one.shown(denial[0]))}, and the other does not."
                banned = set(denial) <= flipped and _bans_a_name(one, other, denial)
                undone = _NEGATION.sub("", a.core), _NEGATION.sub("", b.core)
                return Difference(reason, banned or _nothing_else(a, b, set()), undone)
    return None


def _bans_a_name(rule: Rule, other: Rule, denial: list[str]) -> bool:
    """Whether the rule bans, in every case, a tool or a command that the other uses."""
    named = rule.literal | other.literal | rule.keys(kind="code")
    in_some_cases = any(token.key in {"for", "in", "on", *english.CONDITIONS} for token in _first_clause(rule))
    return set(denial) <= named and not in_some_cases


def _first_clause(rule: Rule) -> list[Token]:
    return list(takewhile(lambda token: token.key not in ".;—–-", rule.tokens))


def _denials(rule: Rule) -> list[list[str]]:
    """The words of each thing that the rule forbids."""
    denials: list[list[str]] = [[]]
    for token in rule.tokens:
        if not token.denied or token.part != "demand" or token.key == "or":
            denials.append([])
        elif token.matters:
            denials[-1].append(token.key)
    return list(filter(None, denials))


def _flipped(one: Rule, other: Rule, part: str = "demand") -> set[str]:
    def always(rule: Rule, denied: bool) -> set[str]:
        tokens = [token for token in rule.tokens if token.matters and token.part == part]
        return {t.key for t in tokens if t.denied is denied} - {t.key for t in tokens if t.denied is not denied}

    return always(one, True) & always(other, False)


def _cases(a: Rule, b: Rule) -> Difference | None:
    if _flipped(a, b, "condition") or _flipped(b, a, "condition"):
        return Difference("They apply in opposite cases.")
    return None


def _swap(a: Rule, b: Rule) -> Difference | None:
    if _exchanged(a, b) or _roles_exchanged(a, b):
        return Difference("They give the same things opposite roles.", clash=_nothing_else(a, b, set()), choice=True)
    return None


def _exchanged(a: Rule, b: Rule) -> bool:
    """Whether one reads "X between Y" where the other reads "Y between X"."""
    one, other = ([t.key for t in rule.tokens if t.key not in english.ARTICLES and t.key != "."] for rule in (a, b))
    if one == other or sorted(one) != sorted(other):
        return False
    differing = [at for at, (x, y) in enumerate(zip(one, other, strict=True)) if x != y]
    start, end = differing[0], differing[-1] + 1
    in_brackets = one[:start].count("(") > one[:start].count(")")
    listed = {"and", "or"} & set(one[start : end + 2]) or not in_brackets
    one, other = one[start:end], other[start:end]
    for left, right in combinations(range(1, len(one)), 2):
        between = set(one[left:right])
        if between <= {"and", "or", ","} and listed:
            continue
        if one[right:] + one[left:right] + one[:left] == other:
            return True
    return False


def _roles_exchanged(a: Rule, b: Rule) -> bool:
    one, other = _roles(a), _roles(b)
    moves = {(one[key], other[key]) for key in one.keys() & other.keys() if one[key] != other[key]}
    return any((new, old) in moves for old, new in moves)


def _roles(rule: Rule) -> dict[str, str]:
    """For each word that has one role, the preposition that it follows."""
    roles = defaultdict(set)
    role = ""
    for token in rule.tokens:
        if token.kind == "mark" or token.key in english.CONDITIONS | english.SEQUENCE:
            role = ""
        elif token.key in english.PREPOSITIONS:
            role = token.key
        elif token.matters and token.part == "demand":
            roles[token.key].add(role)
    directed = {"", "to", "into", "from", "with", "over", "than"}
    return {key: min(found) for key, found in roles.items() if len(found) == 1 and found <= directed}


def _opposites(a: Rule, b: Rule) -> Difference | None:
    only_a, only_b = ([t for t in x.tokens if t.key not in {u.key for u in y.tokens}] for x, y in ((a, b), (b, a)))
    found = [(x, y) for x, y in product(only_a, only_b) if x.denied == y.denied and english.opposed(x.key, y.key)]
    if not found:
        return None
    x, y = found[0]
    reason = f"One says {_quote(x.text)} where the other says {_quote(y.text)}."
    if any("condition" in (x.part, y.part) or x.denied for x, y in found):
        return Difference(reason)
    return Difference(reason, _nothing_else(a, b, {x.key, y.key}), _replacing(a, b, y.text, x.text))


def _numbers(a: Rule, b: Rule) -> Difference | None:
    only_a, only_b = a.keys(kind="number") - b.everything, b.keys(kind="number") - a.everything
    if not only_a | only_b - {"1"} and a.figures - b.figures and b.figures - a.figures:
        return Difference("Their reasons differ in a number.")
    # "One" is as often a pronoun as a number.
    if only_a | only_b <= {"1"}:
        return None
    reason = f"They differ in a number: {_listed(a, only_a, b, only_b)}."
    values = [t for rule, only in ((a, only_a), (b, only_b)) for t in rule.tokens if t.key in only]
    if not (only_a and only_b) or any(token.part == "condition" or _is_a_label(token, a, b) for token in values):
        return Difference(reason)
    undone = _replacing(a, b, b.shown(min(only_b)), a.shown(min(only_a)))
    return Difference(reason, _nothing_else(a, b, only_a | only_b), undone)


def _is_a_label(number: Token, *rules: Rule) -> bool:
    """Whether the number names a case, as a status code does, and measures nothing."""
    labels = {"http", "status", "cod", "error", "on", "step", "version", "exit", "return"}
    return number.key.isdigit() and any(
        token is number and before.key in labels
        for rule in rules
        for before, token in zip(rule.tokens, rule.tokens[1:], strict=False)
    )


def _identifiers(a: Rule, b: Rule) -> Difference | None:
    only_a, only_b = (x.keys(kind="code") - y.everything for x, y in ((a, b), (b, a)))
    if only_a or only_b:
        return Difference(f"They differ in a name: {_listed(a, only_a, b, only_b)}.", choice=True)
    return None


def _names(a: Rule, b: Rule) -> Difference | None:
    def names(rule: Rule, other: Rule) -> set[str]:
        capitals = {
            token.key
            for before, token in zip(rule.tokens, rule.tokens[1:], strict=False)
            if token.text[0].isupper() and before.kind != "mark"
        }
        return (capitals | rule.literal) & missing(rule, other)

    only_a, only_b = names(a, b), names(b, a)
    if only_a and only_b:
        return Difference(f"They differ in a name: {_listed(a, only_a, b, only_b)}.", choice=True)
    return None


def _logic(a: Rule, b: Rule) -> Difference | None:
    """Small words that an entailment in one direction, or equal words elsewhere, would let through."""
    for old, new in _edits(a, b):
        one, other = {token.key for token in old}, {token.key for token in new}
        for left, right in english.UNLIKE:
            if (one & left and other & right and not (one & right or other & left)) or (
                one & right and other & left and not (one & left or other & right)
            ):
                if not any(token.matters for token in old + new):
                    said = (_quote(min(side & (left | right))) for side in (one, other))
                    return Difference("One says {} where the other says {}.".format(*said))
    if _limited(a) != _limited(b) and not (missing(a, b) or missing(b, a)):
        return Difference("Only one of them sets a limit.")
    return None


def _limited(rule: Rule) -> bool:
    return any(t.key in {"only", "unless"} or (t.matters and t.denied is None) for t in rule.tokens)


def _edits(a: Rule, b: Rule) -> list[tuple[list[Token], list[Token]]]:
    one, other = ([token for token in rule.tokens if token.kind != "mark"] for rule in (a, b))
    matcher = SequenceMatcher(None, [token.key for token in one], [token.key for token in other], autojunk=False)
    return [(one[i:j], other[k:m]) for tag, i, j, k, m in matcher.get_opcodes() if tag == "replace"]


def _changes(a: Rule, b: Rule) -> list[tuple[list[Token], list[Token]]]:
    """The places where each rule has words of its own."""
    changes = [([t for t in old if t.matters], [t for t in new if t.matters]) for old, new in _edits(a, b)]
    return [(old, new) for old, new in changes if old and new]


def _forbids(rule: Rule) -> bool:
    return next((t.denied is not False for t in rule.tokens if t.matters and t.part == "demand"), False)


def _verb(rule: Rule) -> str:
    verbs = (t.key for t in rule.tokens if t.part == "demand" and (t.matters or t.key in {"call", "use"}))
    return next(verbs, "")


def _alike(one: str, other: str) -> bool:
    """A word and its longer form: `config` and `configurat`, `verif` and `verificat`."""
    short, long = sorted((one.removesuffix("y"), other.removesuffix("y")), key=len)
    return len(short) > 4 and long.isalpha() and long.startswith(short) and not long.endswith("les")


def _listed(a: Rule, only_a: set[str], b: Rule, only_b: set[str]) -> str:
    return join([_quote(rule.shown(min(only))) for rule, only in ((a, only_a), (b, only_b)) if only], "and")


def _quote(text: str) -> str:
    return f'"{one_line(text, 40)}"'


def in_like_units(a: Rule, b: Rule) -> tuple[str, str]:
    """Their texts without reasons, and with equal amounts written alike: to NLI, 60 seconds contradicts 1 minute."""
    text = b.core
    for key in sorted(a.keys(kind="number") & b.keys(kind="number")):
        text = re.sub(rf"(?<![\w.]){re.escape(b.shown(key))}(?!\w)", a.shown(key), text)
    return a.core, text
