"""Commit proposals. Lessons with one signature, or with equal text, become one strategy."""

from collections import defaultdict

from playbus.schemas.events import Proposal
from playbus.schemas.messages import Message, Stage
from playbus.storage.ledger import Ledger
from playbus.storage.search import Search
from playbus.workers.base import Worker


class Deduplicator(Worker):
    """With `shared_index`, it also keeps that current, so that no search has to."""

    stage = Stage.DEDUPLICATOR

    def __init__(self, ledger: Ledger, shared_index: Search | None = None) -> None:
        super().__init__(ledger)
        self._shared_index = shared_index

    def _process(self, batch: list[Message]) -> list[Message]:
        proposals, dead_letters = self._parse(batch, Proposal)
        by_playbook = defaultdict(list)
        for proposal in proposals:
            by_playbook[proposal.playbook_id].append(proposal)
        for playbook_id, own in by_playbook.items():
            self._ledger.commits.commit(playbook_id, reason="learning", proposals=own)
        for playbook_id in by_playbook if self._shared_index else ():
            assert self._shared_index
            self._shared_index.catch_up(playbook_id)
        return dead_letters
