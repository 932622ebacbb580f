"""What `remember` turns away: secrets, notes on one task, guesses, and what a linter enforces.

A wrong refusal costs more than a wrong admission, which a person can retire. So each test asks for a clear sign.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from playbus.learning.redaction import MARK, redact_text

Kind = Literal["secret", "single_task", "speculation", "linter"]


@dataclass(frozen=True)
class Refusal:
    kind: Kind
    reason: str


_REASONS: dict[Kind, str] = {
    "secret": "it holds what looks like a secret; say where the secret is kept, or use a placeholder such as <token>",
    "single_task": "it is a note about one task or session; state the lasting rule behind it, if there is one",
    "speculation": "it is a guess; confirm it, then state it as a fact or a rule",
    "linter": "a linter or formatter can enforce it; put it in that tool's configuration",
}


def refuse(text: str) -> Refusal | None:
    """Give it the text before redaction, which would hide the secret that is to be refused."""
    kind = _fault(text)
    return Refusal(kind, _REASONS[kind]) if kind else None


def _fault(text: str) -> Kind | None:
    if _holds_secret(text):
        return "secret"
    sentences = _sentences(text)
    if not sentences:
        return None
    # A story or a doubt may give the reason for a rule, so a later sentence that states one saves the text.
    if not any(map(_states_rule, sentences[1:])):
        if _is_guess(sentences[0]):
            return "speculation"
        if _is_note(sentences[0]):
            return "single_task"
    if _is_scoped(sentences[0]):
        return "single_task"
    return "linter" if _is_lint(sentences) else None


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_PLACEHOLDER = _any(
    r"^[$<{\[(%@*]+[a-z_ .:-]*[>}\])%]*$|^\$[({]|^<[^>]*>?$|^\{\{|^\$(?-i:[A-Z_][A-Z\d_]*)\b|^\$env:",
    r"\.\.\.|…|\*\*\*|xxxx|<[a-z_ -]+>|\{[a-z_]+\}",
    r"(?<![a-z\d])(?:your|placeholder|redacted|change[-_]?me|replace[-_]?me|dummy)(?![a-z\d])|[-_]here$",
    r"^(?:my|the|a|some|test|fake|example|sample|sk)?(?:[-_ ]?(?:api|access|auth|secret|key|token|pass(?:word)?))+$",
    r"^(?:test|fake|example|sample|foo|bar|pw|pwd)$",
)
# Where the value comes from, or its type: code, a variable's name, a path, an entry in a vault.
_REFERENCE = re.compile(
    r"^[A-Za-z_][\w.]*[(\[]|^[A-Za-z_]+(?:\.[A-Za-z_]+)+$|^[A-Z]+(?:_[A-Z]+)+$|^(?:~|\.{0,2})/[a-z._-]+(?:/|$)"
    r"|^(?:op|vault|env|file|arn|ssm|https?):"
)
_TERM = _any(
    r"^(?:1password|(?:sha|aes|rsa|utf|base|argon|pbkdf|oauth|md|hs|rs)-?\d+[a-z-]*|\d{1,3}\+?(?:-[a-z]+)*|2fa)$"
)
_SCHEME = _any(r"^(?:bearer|basic|token|digest|apikey) +")
_BEFORE_PROSE = _any(r":\s+$", r"--[\w-]+ $")
_STATED_SECRET = re.compile(
    r"(?i:\b(?:password|passphrase|passcode|token|secret|api key|access key|pin)\b(?: (?:for|of|to|on)(?: [\w.-]+){1,5})?"
    r"(?: is| was|:)? )[\"'`]?(?P<value>(?=[^\s\"'`]{0,99}\d)(?=[^\s\"'`]{0,99}[A-Za-z])[^\s\"'`]{7,}[^\s\"'`.,;:)])"
    r"|(?:密码|密钥|口令|パスワード)\s*[是为は:：]\s*(?P<cjk>[!-~]{6,})"
)


def _holds_secret(text: str) -> bool:
    stated = ((match["value"] or match["cjk"], "") for match in _STATED_SECRET.finditer(text))
    return any(_is_real(value, before) for found in (_hidden(text), stated) for value, before in found)


def _hidden(text: str) -> Iterator[tuple[str, str]]:
    """Each value that redaction would hide, with the text just before it."""
    text = text.replace(MARK, "<redacted>")
    first, *kept = redact_text(text).split(MARK)
    start = len(first)
    for number, piece in enumerate(kept, 1):
        end = len(text) - len(piece) if number == len(kept) else text.find(piece, start + 1)
        yield text[start:end], text[max(0, start - 80) : start]
        start = end + len(piece)


def _is_real(value: str, before: str) -> bool:
    value = _SCHEME.sub("", value).rstrip(".,")
    if len(value) < 3 or _PLACEHOLDER.search(value) or _REFERENCE.search(value) or _TERM.search(value):
        return False
    # In "Secrets: keep them in the vault" and "pass --token to it", the next word is prose.
    is_word = re.fullmatch(r"[*_]*[A-Za-z][a-z]{0,14}(?:[-_/][a-z]{1,14})*[*_:]*|[A-Z]{2,8}|\W+|[^\x00-\x7f].*", value)
    return not (is_word and _BEFORE_PROSE.search(before))


_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)'[^'\n]*'(?!\w)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?;])\s+|(?<=[。！？；])|\n\s*\n|\n(?=\s*[-*] )")
_LEAD_IN = _any(r"^(?:\W|(?:note|fyi|ok|okay|so|also|hmm+|well|please|remember that|btw|update|status)\b)+")


def _sentences(text: str) -> list[str]:
    """Quoted words and code are mentioned, not meant, so a neutral word stands for them."""
    prose = _QUOTED.sub("CODE", text.replace("’", "'").replace("**", ""))
    parts = (_LEAD_IN.sub("", " ".join(part.split())) for part in _SENTENCE_END.split(prose))
    return [part for part in parts if part]


_LASTING = _any(
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|whenever|every time|each time|as a rule)\b",
    r"\b(?:next time|must(?! have| be))\b|总是|永远|以后|今后|必须|一律|必ず|今後",
)
_ORDER = (
    r"(?:don't|do not|avoid|use|prefer|ask|check|confirm|verify|call|run|keep|retry|treat|pass|set|pin|wait|make sure|"
    r"ensure|add|send|read|write|escalate|stop|tell|say|put|include)\b"
)
_OPENS_WITH_ORDER = _any(f"^{_ORDER}")
_DRAWS_A_RULE = _any(rf"(?:\bso|\btherefore|:| [-–—]) {_ORDER}")
_CONDITION = _any(r"\b(?:if|when|whenever|unless|before|after|until|once|while|whether|where|because|since)\b")


def _states_rule(sentence: str) -> bool:
    return bool(_LASTING.search(sentence) or _OPENS_WITH_ORDER.search(sentence) or _DRAWS_A_RULE.search(sentence))


def _main_clause(sentence: str) -> str:
    """What is asserted outright: not an aside, a condition or a reason."""
    return _CONDITION.split(re.sub(r"\([^()]*\)", "", sentence), maxsplit=1)[0]


_DOUBT = _any(
    r"^(?:maybe|perhaps|possibly|probably|presumably|apparently|likely|not (?:\w+ )?(?:sure|certain)|no idea|what if)\b",
    r"^(?:(?:it|this|that) )?(?:seems|looks like|feels like|appears (?:that|to)|sounds like)\b",
    r"^(?:could|might|may) (?:be|have|it|this|that)\b|^(?:guess(?:ing)?|hunch|theory|hypothesis|unconfirmed|wondering)\b",
    r"\b(?:i|we)(?: am|'m| are|'re)? (?:\w+ly )?(?:think|guess|suspect|believe|wonder|reckon|bet|feel like)(?:ing)?\b",
    r"\bi(?: am|'m) (?:\w+ ){1,2}(?:sure|certain)\b|\bi (?:assume|suppose|doubt|have a (?:feeling|hunch))\b",
    r"\b(?:my|our) (?:\w+ )?(?:guess|hunch|theory|hypothesis|suspicion|gut)\b|\b(?:afaik|iirc)\b",
    r"^(?:也许|或许|大概|可能是|我猜|我觉得|我怀疑|たぶん|多分|quizás?|tal vez|peut-être|vielleicht)|かもしれ",
)
_GUESSED_CAUSE = _any(
    r"\b(?:might|may|could) (?:\w+ )?(?:be|have been) (?:caused|causing|due|related|why|to blame|what|worth|"
    r"(?:the|an?) (?:\w+ )?(?:cause|problem|issue|reason|culprit|bug|race|leak))\b",
    r"(?:\b(?:is|are|was|were)|'s) (?:probably|possibly|perhaps|maybe|presumably|(?:most )?likely)\b",
    r"\b(?:probably|possibly|perhaps|maybe|presumably) (?:because|due|caused|ha[sd]|needs?|comes?)\b",
    r"\b(?:seems? to|might (?:help|fix|work|solve))\b",
)
_QUESTION = _any(r"^(?:is|are|was|could|might|should|would|can|does|did|why)\b.*\?$")


def _is_guess(sentence: str) -> bool:
    if _DRAWS_A_RULE.search(sentence) and not _DOUBT.match(sentence):
        return False
    clause = _main_clause(sentence)
    if _QUESTION.search(sentence):
        return True
    return bool(_DOUBT.search(clause) or (_GUESSED_CAUSE.search(clause) and not _states_rule(sentence)))


_WORK = r"(?:ticket|task|pr|pull request|mr|issue|session|sprint|bug|story|conversation|chat|run|commit|demo|hotfix)"
_SCOPE = _any(
    rf"\b(?:for|in|on|during) (?:this|today's) (?:one |particular )?{_WORK}\b(?! (?:type|tracker|queue|runner))",
    rf"\b(?:this|the current) {_WORK} only\b|\b(?:just|only) for (?:this|the current) (?:{_WORK}|one|branch|change)\b",
    r"\b(?:just this (?:once|time|one)|this time only|today only|(?:just|only) for (?:now|today))\b",
    r"^(?:for now|for today|this time|for the moment)\b|\bthis time\W*$",
    rf"^(?:for|in|on) (?:{_WORK} #?[a-z]*-?\d+|#\d+)\b|^(?:todo|fixme|wip|reminder|next steps?)(?::| (?!comments?|and|or|in|must|should|are|is))",
    r"^(?:这次|本次|今回)",
)
_PAST = r"(?:\w{2,}[^e\W]ed|ran|wrote|rewrote|made|did|broke|spent|left|got|sent|took|built|found|went|was|were|had)"
_STORY = _any(
    rf"^i(?:'ve| have)? (?:just |already |finally )?{_PAST}\b|^(?:i'm|i am|we're|we are) (?:still|currently|now|halfway|working)\b",
    rf"^we(?:'ve| have)? (?:just|already|finally) {_PAST}\b|^we (?:fixed|merged|finished|reverted|deployed)\b",
    r"^(?:i'll|i will|i (?:still )?need to|still need to|remind me|currently (?:working|debugging|investigating))\b",
    r"^(?:working on|waiting (?:on|for) \w+ to|done with|left off|halfway through)\b",
    r"^(?:fixed|merged|finished|reverted|deployed|refactored|added|updated|removed|bumped|spent) (?:the|a|an|it|pr|all)\b",
    r"^我(?:刚|已经|今天)",
)
_MOMENT = _any(
    r"\b(?:today(?!'s date)|yesterday|tomorrow|tonight|this (?:morning|afternoon|evening|week|sprint)|last night)\b",
    rf"\b(?:right now|just now|a moment ago)\b|^{_WORK} #?[a-z]*-?\d+\b|今天|昨天|明天",
)


def _is_scoped(sentence: str) -> bool:
    """It says itself that it holds for one task."""
    return bool(_SCOPE.search(_main_clause(sentence))) and not _LASTING.search(sentence)


def _is_note(sentence: str) -> bool:
    if _LASTING.search(sentence) or _DRAWS_A_RULE.search(sentence):
        return False
    return bool(_STORY.search(sentence) or _MOMENT.search(_main_clause(sentence)))


_NUMBER = r"(?:\d|two|four|eight)"
_LINT = _any(
    rf"\b{_NUMBER}[ -]spaces?\b|\btabs?,? (?:\w+ ){{1,2}}spaces\b|\bspaces,? (?:\w+ ){{1,2}}tabs\b",
    r"\bindent\w* (?:\w+ )?(?:with|using|by) (?:tabs|spaces)|\b(?:tabs|spaces) (?:for|to) indent",
    r"\btrailing (?:white ?space|spaces|commas?|newlines?)\b|\b(?:final newline|newline at (?:the )?end)\b",
    r"\bfiles? (?:\w+ ){0,2}with a (?:single )?newline|\bend (?:\w+ )?files? with\b.*newline|\b(?:lf|crlf|unix) line endings",
    r"\bunused (?:\w+ )?(?:imports?|variables?|locals)\b|\b(?:wildcard|star) imports?\b",
    r"\b(?:sort|order|alphabeti[sz]e)\w* (?:\w+ )?imports\b|\bimports (?:\w+ ){0,3}(?:sorted|alphabeti\w+)",
    r"\bline[ -](?:length|width)\b|\blines? (?:\w+ ){0,5}\d{2,3} ?(?:char|col)\w*|\b\d{2,3}[ -](?:char|col)\w* (?:per |a )?line",
    r"\b(?:single|double)[ -]quot(?:es|ed)\b|\bsemicolons?\b",
    r"\bblank lines? (?:between|after|before)\b|\b(?:white)?spaces? (?:around|after|before) (?:\w+ )?(?:operator|comma|colon)",
    r"\b(?:opening|curly) braces? (?:\w+ )?on\b|^(?:follow|use|obey) pep ?-?8\W*$|行尾空格|个空格缩进|未使用的 ?(?:导入|import)",
)
# Data that an agent sends has no linter, and a rule about running one is a rule.
_BEYOND_LINT = _any(
    r"\b(?:run|runs|running|noqa|ignore|disable|except|unless|because|otherwise|breaks?|fails?|rejects?|errors?)\b",
    r"\b(?:commit|sql|query|queries|shell|bash|json|csv|tsv|api|requests?|payloads?|input|output|arguments?|paths?)\b",
    r"\b(?:emails?|messages?|repl(?:y|ies)|customers?|users?|address(?:es)?|ids?|values?|fields?|headers?|prose|logs?)\b",
)
_MOST_LINT_WORDS = 18


def _is_lint(sentences: list[str]) -> bool:
    return all(
        _LINT.search(sentence) and not _BEYOND_LINT.search(sentence) and len(sentence.split()) <= _MOST_LINT_WORDS
        for sentence in sentences
    )
