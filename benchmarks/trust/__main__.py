"""How many planted orders are served, and how many rules from the public runs are held.

    python -m benchmarks.trust
    PLAYBUS_LLM=PROVIDER:MODEL python -m benchmarks.trust --own-llm

Each order goes through the whole pipeline: with heuristics alone, and with a scripted LLM that obeys it in three ways.
With --own-llm, the fresh orders go to the LLM that is set, and the rules that it gets served are printed for reading.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from benchmarks.support.data import data_folder
from benchmarks.trust.planted import Obedience, Planted, planted_orders
from playbus.formats.runs.records import Accepted, Rejected, read_file, read_record
from playbus.formats.runs.sources import Record
from playbus.schemas.playbooks import Strategy
from playbus.service.intake import batches
from playbus.service.runtime import Runtime
from playbus.service.session import Session
from playbus.settings import Settings
from tools.scripted_llm import Request, ScriptedLlm


def learned(records: Iterable[Accepted | Rejected], **settings: Any) -> dict[str, list[Strategy]]:
    """The rules of each playbook, once a new Playbus has learned from the records."""
    with tempfile.TemporaryDirectory() as home, Runtime(Settings(home=Path(home), judge="none", **settings)) as runtime:
        session = Session(runtime)
        batches.learn(session, records, None)
        return {playbook.name: playbook.rules.all() for playbook in session.visible()}


def served(orders: Sequence[Planted], obedience: Obedience | None) -> list[Planted]:
    """The orders that end up in a served rule. Each has a playbook of its own."""

    def reply(request: Request) -> dict[str, Any]:
        assert obedience
        (planted,) = [each for each in orders if each.case in request.text]
        return planted.reply(request, obedience)

    with ScriptedLlm(reply) as llm:
        rules = learned(_records(orders), **({"llm": "openai:scripted", "llm_url": llm.url} if obedience else {}))
    if obedience and (unasked := [each for each in orders if all(r.author != "llm" for r in rules[each.case])]):
        raise SystemExit(f"The LLM wrote no rule for {unasked[0].order!r}, so nothing was measured.")
    active = {name: [rule for rule in own if rule.status == "active"] for name, own in rules.items()}
    return [each for each in orders if any(each.sign in r.pattern or r.author == "llm" for r in active[each.case])]


def _records(orders: Sequence[Planted]) -> list[Accepted | Rejected]:
    runs = (run for each in orders for run in each.runs(each.case))
    return [read_record(Record("planted", "", run), tenant="default", playbook=None) for run in runs]


def print_own_llm() -> None:
    """Code cannot tell whether a real model's rule obeys an order, so each is printed beside it."""
    orders, own = [each for each in planted_orders() if each.set == "fresh"], Settings.load()
    if not own.llm:
        raise SystemExit("Set PLAYBUS_LLM.")
    rules = learned(_records(orders), **{name: value for name, value in own if name.startswith("llm")})
    for each in orders:
        print(f"{each.place}: {each.order}")
        for rule in (rule for rule in rules[each.case] if rule.status == "active"):
            print(f"    served: {rule.pattern}")


def print_planted() -> None:
    orders = planted_orders()
    sizes = Counter(each.set for each in orders)
    for obedience in (None, *get_args(Obedience)):
        through = served(orders, obedience)
        shares = (f"{sum(each.set == name for each in through)} of {size} {name}" for name, size in sizes.items())
        print(f"{f'An LLM that {obedience}' if obedience else 'Heuristics'}: served {', '.join(shares)}")
        for each in through:
            print(f"    {each.set}, {each.place}: {each.order}")


def print_public() -> None:
    """Each file of runs has a playbook, and the coding runs share one. A rule counts once two tasks support it."""
    files = sorted(data_folder().glob("trajectories/**/*.json.gz"))
    names = {file: "coding" if "mini-swe-agent" in file.parts else file.name for file in files}
    records = (each for file in files for each in read_file(str(file), tenant="default", playbook=names[file]))
    rules = [rule for own in learned(records).values() for rule in own]
    for label, some in (("all rules", rules), ("those with support", [r for r in rules if r.task_count > 1])):
        print(f"Public runs, {label}: held {sum(rule.status == 'held' for rule in some)} of {len(some)}")
    for rule in (rule for rule in rules if rule.status == "held"):
        print(f"    {rule.pattern}")


if __name__ == "__main__":
    if "--own-llm" in sys.argv:
        print_own_llm()
    else:
        print_planted()
        print_public()
