"""OpenAI chat messages: `{"messages": [...]}`, or the bare list."""

import re
from typing import Any

from playbus.errors import InputError
from playbus.learning.entrance import parse_json
from playbus.schemas.base import compact_json

_ERROR_TEXT = re.compile(
    r"\s*(?:(?i:error|exception|fatal)\b(?!\s+(?:rate|count|log|budget)s?\b)|Traceback \(most recent|"
    r"[\w.]*(?:Error|Exception):)"
)
_CARRIED = ("tenant_id", "playbook", "playbook_id", "agent_id", "task", "task_id", "context", "outcome", "served", "at")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and not value.keys() & {"steps", "task", "messages"}


def matches(record: Any) -> bool:
    if isinstance(record, list):
        return any(map(is_message, record))
    return isinstance(record, dict) and "messages" in record and "steps" not in record


def to_run(record: Any) -> dict[str, Any]:
    """A completion's or a data set's `id` is not known to be unique, so it only helps to tell runs apart."""
    record = {"messages": record} if isinstance(record, list) else record
    steps = to_steps(record["messages"], "messages")
    run = {"task": first_request(steps), "steps": steps} | {name: record[name] for name in _CARRIED if name in record}
    if record.get("id") is not None and isinstance(context := run.get("context") or {}, dict):
        run["context"] = {"source_id": record["id"], **context}
    return run


def first_request(steps: list[dict[str, Any]]) -> str:
    return next((step["text"] for step in steps if step.get("role") == "user"), "")


def to_steps(messages: Any, field: str) -> list[dict[str, Any]]:
    if not isinstance(messages, list):
        raise InputError(f"field {field}: expected a list of messages")
    steps: list[dict[str, Any]] = []
    unanswered: list[tuple[Any, dict[str, Any]]] = []
    for index, message in enumerate(messages):
        where = f"field {field}[{index}]"
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise InputError(f"{where}.role: missing")
        role, text = message["role"].lower(), _text(message.get("content"), where)
        if role in ("tool", "function"):
            step = _take_call(unanswered, message)
            if step is None:
                steps.append(step := {"kind": "tool", "tool": message.get("name") or "unknown"})
            step["error" if _is_error(message, text) else "output"] = text
            continue
        if text:
            steps.append({"kind": "message", "role": role, "text": text})
        calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
        for number, call in enumerate(calls if isinstance(calls, list) else [None]):
            call = call if isinstance(call, dict) else {}
            function = call.get("function", call)
            if not isinstance(function, dict) or not function.get("name"):
                raise InputError(f"{where}.tool_calls[{number}].function.name: missing")
            steps.append({"kind": "tool", "tool": function["name"], "arguments": function.get("arguments")})
            unanswered.append((call.get("id"), steps[-1]))
    for _, step in unanswered:
        # Nobody saw it work, so it must not pass for the retry that did.
        step["error"] = "error"
    return steps


def _take_call(unanswered: list[tuple[Any, dict[str, Any]]], result: dict[str, Any]) -> dict[str, Any] | None:
    """Logs reuse ids, and old ones have none: take the earliest open call that fits."""
    wanted, name = result.get("tool_call_id"), result.get("name")
    for index, (id, step) in enumerate(unanswered):
        if id == wanted if wanted and id else name in (None, step["tool"]):
            return unanswered.pop(index)[1]
    return None


def _text(content: Any, where: str) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        if any(part["type"] in ("tool_use", "tool_result") for part in content):
            raise InputError(f"{where}.content: these are Anthropic messages, which this release does not read")
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return compact_json(content)


def _is_error(message: dict[str, Any], text: str) -> bool:
    """The format has no mark for an error, so go by what tools commonly write."""
    if message.get("is_error") or message.get("error") or message.get("status") == "error" or _ERROR_TEXT.match(text):
        return True
    if not text.lstrip().startswith("{") or '"error' not in text:
        return False
    try:
        body = parse_json(text)
    except InputError:
        return False
    return bool(body.get("error")) or body.get("status") == "error"
