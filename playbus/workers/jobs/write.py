"""The job in which an LLM writes the rules of one failure mode."""

import asyncio
from collections.abc import Sequence

from playbus.core.playbook.commit import Commit
from playbus.core.playbook.entry import Entry
from playbus.core.playbook.working_set import LIVE
from playbus.core.reflection.failure_modes import Finding, findings_to_show, is_due_for_writing
from playbus.core.reflection.llm.case_file import profile_block
from playbus.core.reflection.llm.excerpts import quote
from playbus.core.reflection.llm.writing import (
    Writing,
    as_written,
    diagnosis_lines,
    marked_rule_lines,
    rejected_lines,
    stand_in,
)
from playbus.core.trust.echoes import Voices
from playbus.core.words import count, stems
from playbus.models.llm import UnusableReplyError
from playbus.schemas.diagnoses import FailureMode
from playbus.schemas.jobs import JobKind
from playbus.schemas.messages import Message
from playbus.schemas.runs import Profile
from playbus.storage.index.search import Search
from playbus.storage.ledger import Ledger
from playbus.workers.jobs.reflect import room_for_evidence
from playbus.workers.jobs.runner import Assignment, JobHandler

# Fixed numbers, so that the cost of writing does not grow with the playbook.
_NEAR_RULES, _NEAR_CANDIDATES, _MOST_REJECTED, _MOST_SUSPECT = 10, 5, 5, 8
_TOKENS_A_DIAGNOSIS = 700  # with its share of the rest of the prompt


class WriteJob(JobHandler):
    """Shows the LLM a mode's diagnoses beside the rules that bear on them, and commits what it writes."""

    kind = JobKind.WRITE
    one_at_a_time = True

    def __init__(self, ledger: Ledger, search: Search, *, has_judge: bool) -> None:
        self._ledger, self._search, self._has_judge = ledger, search, has_judge

    async def work(self, assignment: Assignment) -> list[Message]:
        ledger, playbook, llm = self._ledger, assignment.playbook, assignment.llm
        await assignment.wait_for(JobKind.REFLECT, JobKind.GROUP, JobKind.JUDGE)
        mode = await asyncio.to_thread(self._if_due, playbook.id, assignment.job.subject, playbook.policy.min_support)
        if mode is None:
            return []
        room = room_for_evidence(llm.context)
        own = await asyncio.to_thread(self._own_rules, playbook.id, mode.id)
        every = await asyncio.to_thread(ledger.modes.findings, playbook.id, mode.id)
        if not (findings := findings_to_show(every, set(own))[: max(2, room // _TOKENS_A_DIAGNOSIS)]):
            return []
        rules, rejected = await asyncio.to_thread(self._rules_near, playbook.id, mode, findings, own)
        profile = await asyncio.to_thread(ledger.profiles.of_run, playbook.id, findings[0].run_id)
        kind = "A procedure that works" if mode.family == "procedure" else "A failure mode"
        values = {
            "profile": profile_block(profile, room // 3),
            "mode": f"{kind}, in {count(mode.tasks, 'task')}: {quote(f'{mode.title}. {mode.description}', 600)}",
            "diagnoses": diagnosis_lines(findings, rules),
            "rules": marked_rule_lines(rules, set(own)),
            "rejected": rejected_lines(rejected),
        }
        try:
            reply = await llm.ask("write", Writing, assignment.budget, **values)
        except UnusableReplyError as error:
            await assignment.budget.note_fallback(error)
            reply = Writing(rules=[]) if own else stand_in(findings)
        voices = await asyncio.to_thread(self._voices, playbook.id, findings, every, profile)
        written = await asyncio.to_thread(as_written, reply, mode, findings, rules, list(rejected), voices)
        commit = Commit("writing", modes=[written], judge=self._has_judge)
        await asyncio.to_thread(ledger.commits.commit, playbook.id, commit)
        return []

    def _voices(
        self, playbook_id: str, shown: Sequence[Finding], every: Sequence[Finding], profile: Profile | None
    ) -> list[Voices]:
        """Who said what in the runs that the writer heard of. The suspect ones may have shaped the mode's title."""
        suspect = [each for each in every if each.diagnosis.suspect][:_MOST_SUSPECT]
        ids = sorted({each.run_id for each in (*shown, *suspect)})
        found = [current for id in ids for current in self._ledger.runs.find([playbook_id], id)]
        clean = [each for each in shown if not each.diagnosis.suspect]
        # What another task has taught as well does not come from this run's words.
        return [
            Voices([run], profile, [each.diagnosis.lesson for each in clean if each.task_key != run.task_key])
            for run in (current.run for current in found)
        ]

    def _if_due(self, playbook_id: str, mode_id: str, min_support: int) -> FailureMode | None:
        """The mode, unless its rules were written or it was dismissed after the job was queued."""
        modes = self._ledger.modes
        mode = modes.get(playbook_id, mode_id)
        is_due = mode and is_due_for_writing(mode.tasks, modes.writing_history(playbook_id, mode.id), min_support)
        return mode if mode and is_due and not mode.dismissed_at else None

    def _own_rules(self, playbook_id: str, mode_id: str) -> dict[str, Entry]:
        """The rules that a mode supports, or those that they were merged into."""
        strategies = self._ledger.strategies
        linked = strategies.entries_among(playbook_id, self._ledger.modes.rule_ids(playbook_id, mode_id))
        roots = strategies.entries_among(playbook_id, (entry.merged_into or entry.strategy.id for entry in linked))
        return {entry.strategy.id: entry for entry in roots if entry.present}

    def _rules_near(
        self, playbook_id: str, mode: FailureMode, findings: Sequence[Finding], own: dict[str, Entry]
    ) -> tuple[dict[str, Entry], dict[str, str]]:
        """The mode's rules and the nearest others, by id; and the nearest texts that were rejected, with why."""
        query = " ".join([mode.title, mode.description, *(each.diagnosis.lesson for each in findings[:3])])
        # Asked for apart, since candidates are many and would hide the served rules that must not be repeated.
        hits = self._search.find(playbook_id, query, _NEAR_RULES, lambda rule: rule.status == "active")
        hits += self._search.find(playbook_id, query, _NEAR_CANDIDATES, lambda rule: rule.status == "candidate")
        hits += self._search.find(playbook_id, query, _MOST_REJECTED, lambda rule: rule.status == "retired")
        near = self._ledger.strategies.entries_among(playbook_id, (rule.id for rule, _ in hits))
        entries = own | {entry.strategy.id: entry for entry in near}
        rejected = {
            entry.strategy.pattern: entry.strategy.reason or ""
            for entry in entries.values()
            if entry.strategy.status == "retired" and entry.status_fixed and entry.strategy.reason_code != "no_remedy"
        }
        words, tried = stems(query), self._ledger.modes.rejected(playbook_id)
        for text in sorted(tried, key=lambda text: -len(stems(text) & words))[:_MOST_REJECTED]:
            rejected[text] = tried[text]
        return {id: entry for id, entry in entries.items() if entry.strategy.status in LIVE}, rejected
