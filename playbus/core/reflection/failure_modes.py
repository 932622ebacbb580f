"""Failure modes: which diagnoses may enter one, when its rules are written, and how a commit changes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from playbus.schemas.base import Model, Time, hash_of
from playbus.schemas.diagnoses import Diagnosis, Family
from playbus.schemas.events import Fact, RunEvent
from playbus.schemas.runs import OutcomeStatus

# Below this, an inferred failure is shown with its run and teaches nothing.
_CERTAIN_ENOUGH = 0.6
_MOST_SHOWN = 8


class Finding(Model):
    """A diagnosis as its mode keeps it: with what a rule's evidence needs of the run, and without the quotations."""

    run_id: str
    task_key: str
    status: OutcomeStatus
    family: Family
    diagnosis: Diagnosis
    context: dict[str, str]
    served: list[str]
    at: Time | None = None


@dataclass(frozen=True)
class WritingHistory:
    """What a mode had when its rules were last written, and its relapses now.

    A relapse is a run that was served one of the mode's rules, and failed in that way all the same.
    """

    written_at_tasks: int = 0
    written_at_relapses: int = 0
    relapses: int = 0


@dataclass(frozen=True)
class Assign:
    """Put the diagnoses of these runs into a mode, which is opened if it does not exist."""

    mode_id: str
    run_ids: Sequence[str]
    family: Family
    title: str
    description: str = ""


@dataclass(frozen=True)
class MergeModes:
    """Merge a mode into another that turns out to be the same. Its id goes on leading to that one."""

    mode_id: str
    into_id: str


@dataclass(frozen=True)
class EditMode:
    """A person's change to a mode. A dismissed one goes on collecting runs, and no more rules are written for it."""

    mode_id: str
    title: str | None = None
    dismissed: bool | None = None


@dataclass(frozen=True)
class WrittenRule:
    """A rule that an LLM wrote. `facts` hold its text, and name the rules that it takes over from."""

    text: str
    section: str | None
    facts: Sequence[Fact]


@dataclass(frozen=True)
class GiveRules:
    """Give a mode its new rules, and the existing ones that cover it. The mode's runs become their support."""

    mode_id: str
    tasks: int  # how many the mode had when the writer read it
    rules: Sequence[WrittenRule] = ()
    covered_by: Sequence[str] = ()
    note: str = ""


ModeChange = Assign | MergeModes | EditMode | GiveRules


def finding_of(event: RunEvent) -> Finding | None:
    """What a run's diagnosis brings to a mode. None if it has no quotation, or is too unsure, or shows nothing."""
    diagnosis = event.diagnosis
    if diagnosis is None or not diagnosis.quotes or (family := _family(diagnosis, event.status)) is None:
        return None
    about = {name: getattr(event, name) for name in ("run_id", "task_key", "status", "context", "served", "at")}
    return Finding(**about, family=family, diagnosis=diagnosis.model_copy(update={"quotes": []}))


def _family(diagnosis: Diagnosis, status: OutcomeStatus) -> Family | None:
    if diagnosis.blame == "tool":
        return "tool"
    if diagnosis.inferred and (
        diagnosis.inferred.status == "success" or diagnosis.inferred.certainty < _CERTAIN_ENOUGH
    ):
        return None
    if diagnosis.blame is None:
        return "procedure" if status == "success" and diagnosis.lesson else None
    return "agent" if diagnosis.blame == "instructions" else diagnosis.blame


def mode_id_of(*identity: str) -> str:
    """The id of a new mode. Workers that open the same one arrive at the same id, and so make no twins."""
    return f"mode-{hash_of(identity)[:10]}"


def is_due_for_writing(tasks: int, history: WritingHistory, min_support: int) -> bool:
    """Whether a mode has enough tasks for its first rules, or enough news since they were last written.

    That is twice the tasks or, since an agent may work on the same tasks again, relapses as many as half of them.
    Each count must double, so a mode is written ever more seldom.
    """
    has_grown = tasks >= 2 * history.written_at_tasks
    keeps_failing = history.relapses >= max(min_support, tasks / 2, 2 * history.written_at_relapses)
    return tasks >= min_support and (has_grown or keeps_failing)


def findings_to_show(findings: Sequence[Finding], rule_ids: set[str]) -> list[Finding]:
    """A few findings for the writer, of as many tasks as possible. First come runs that these rules did not help.

    Those of runs with suspect content are shown only if there are no others.
    """
    usable = [finding for finding in findings if not finding.diagnosis.suspect] or findings
    by_task: dict[str, list[Finding]] = {}
    for finding in sorted(usable, key=lambda each: (rule_ids.isdisjoint(each.served), hash_of(each.run_id))):
        by_task.setdefault(finding.task_key, []).append(finding)
    return [finding for turn in zip_longest(*by_task.values()) for finding in turn if finding][:_MOST_SHOWN]
