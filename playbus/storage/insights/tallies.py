"""Count a playbook's runs by day, and list the runs of its failure modes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from sys import intern
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from playbus.core.insights.outline import RunFilter, context_line
from playbus.core.insights.profile_changes import LEAST_RUNS, ProfileUse
from playbus.core.insights.ranking import Member, RankedMode, rank_modes
from playbus.core.insights.rates import Cases, Traffic
from playbus.core.insights.timeline import Timeline
from playbus.schemas.base import now
from playbus.schemas.diagnoses import FailureMode
from playbus.storage import tables as t
from playbus.storage.database import Database, select_in
from playbus.storage.insights.outlines import outlines
from playbus.storage.intake.rule_lists import unpacked
from playbus.storage.playbook.folded import folded_of
from playbus.storage.playbook.mode_tables import BY_DIAGNOSIS, mode_runs, modes

_RUN = outlines.c
_CONTEXTS_READ = 2000


@dataclass(frozen=True)
class Census:
    """The chosen runs of a playbook, as counted at one moment. The counters go by day."""

    days: dict[int, Traffic]
    inferred_failures: dict[int, Cases]
    unexplained: Counter[int]
    unread: Counter[int]
    without_mode: Counter[int]
    undated: Counter[int]
    modes: dict[str, FailureMode]
    members: list[Member]


class Tallies:
    """Reads the outlines of runs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def census(self, playbook_id: str, chosen: RunFilter, mode_id: str | None = None) -> Census:
        """Count the chosen runs, and list those of every mode or of one."""
        own, place = _conditions(playbook_id, chosen), mode_runs.c
        kinds = (_RUN.day, _RUN.ending, _RUN.account, _RUN.dated, _RUN.inferred)
        sums = (sa.func.count(_RUN.weight), sa.func.sum(_RUN.weight), sa.func.sum(_RUN.weight * _RUN.weight))
        counts = sa.select(*kinds, sa.func.count(), *sums).where(*own).group_by(*kinds)
        member = (_RUN.at, _RUN.run_id, place.mode_id, place.origin == BY_DIAGNOSIS, place.task_key)
        members = sa.select(*member, _RUN.day, _RUN.ending, _RUN.weight, _RUN.blame).select_from(mode_runs)
        # An outer join fixes the order. Given the choice, SQLite may read all of a mode's runs for each chosen run.
        members = members.outerjoin(outlines, sa.and_(_RUN.run_id == place.run_id, *own))
        in_mode = place.mode_id == mode_id if mode_id else place.mode_id.is_not(None)
        with self._database.read() as connection:
            named = connection.execute(sa.select(modes).where(modes.c.playbook_id == playbook_id))
            known = {row.id: FailureMode.model_validate(dict(row._mapping)) for row in named}
            found = connection.execute(members.where(place.playbook_id == playbook_id, in_mode))
            listed = [_member(row) for row in found if row[1]]
            return _census(connection.execute(counts), known, listed)

    def standing_out(self, playbook_id: str) -> list[RankedMode]:
        """The modes that are new or rising, commonest first, without those that a person has dismissed."""
        census = self.census(playbook_id, RunFilter())
        ranked = rank_modes(census.modes, census.members, Timeline(census.days, now().date()))
        return [each for each in ranked if each.stands_out]

    def profile_uses(self, playbook_id: str, chosen: RunFilter) -> list[ProfileUse]:
        """Each day's use of each profile that several runs share."""
        own = (*_conditions(playbook_id, chosen), _RUN.profile_key.is_not(None))
        shared = sa.select(_RUN.profile_key).where(*own).group_by(_RUN.profile_key)
        shared = shared.having(sa.func.count() >= LEAST_RUNS).correlate(None)
        about = (sa.func.min(_RUN.at), sa.func.max(_RUN.at), _RUN.day, _RUN.profile_key)
        query = sa.select(*about, sa.func.min(_RUN.agent_id), sa.func.max(_RUN.agent_id))
        query = query.where(*own, _RUN.profile_key.in_(shared)).group_by(_RUN.profile_key, _RUN.day)
        with self._database.read() as connection:
            return list(map(ProfileUse._make, connection.execute(query)))

    def first_served(self, playbook_id: str, rule_ids: Iterable[str]) -> dict[str, datetime]:
        """By rule, the time of the first run that says it was served it."""
        rules = t.strategies.c
        unmerged = sa.select(rules.id).where(rules.playbook_id == playbook_id, rules.merged_into.is_(None))
        with self._database.read() as connection:
            ids = {row.id for row in select_in(connection, unmerged, rules.id, rule_ids)}
            folded = folded_of(connection, playbook_id, ids)
            first = {id: at for id in ids if (at := folded[id].first_served) is not None}
            for id, at in first_uses(connection, playbook_id, of=ids).items():
                first[id] = min(at, first.get(id, at))
        return {id: datetime.fromtimestamp(at, UTC) for id, at in first.items()}

    def facets(self, playbook_id: str) -> tuple[Counter[str], Counter[str], Counter[tuple[str, str]]]:
        """How often each agent, profile and entry of a context occurs among the latest runs."""
        query = sa.select(_RUN.agent_id, _RUN.profile_key, _RUN.context).where(_RUN.playbook_id == playbook_id)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(_RUN.day.desc()).limit(_CONTEXTS_READ)).all()
        lines = Counter(line for row in rows for line in row.context.split("\n") if line)
        return (
            Counter(row.agent_id for row in rows if row.agent_id),
            Counter(row.profile_key for row in rows if row.profile_key),
            Counter({tuple(from_json(line)): runs for line, runs in lines.items()}),
        )


def first_uses(
    connection: sa.Connection, playbook_id: str, *conditions: Any, of: set[str] | None = None
) -> dict[str, float]:
    """By rule, the time of the first stored run that was served it. With `of`, for those rules only."""
    use, stored, first = t.uses.c, t.rule_lists.c, dict[str, float]()
    if of == set():
        return first
    times = sa.select(use.served_key, sa.func.min(_RUN.at).label("at")).select_from(t.uses)
    times = times.join(outlines, (_RUN.playbook_id == use.playbook_id) & (_RUN.run_id == use.run_id))
    by_list = times.where(use.playbook_id == playbook_id, *conditions).group_by(use.served_key).subquery()
    query = sa.select(by_list.c.at, stored.ids).where(
        stored.playbook_id == playbook_id, stored.key == by_list.c.served_key
    )
    with connection.execute(query.order_by(by_list.c.at).execution_options(yield_per=200)) as rows:
        for row in rows:
            first = {id: row.at for id in unpacked(row.ids) if of is None or id in of} | first
            if first.keys() == of:
                break
    return first


def _conditions(playbook_id: str, chosen: RunFilter) -> list[sa.ColumnElement[bool]]:
    conditions = [_RUN.playbook_id == playbook_id]
    if chosen.since:
        conditions += [_RUN.day >= chosen.since.toordinal(), _RUN.at >= chosen.since.timestamp()]
    if chosen.until:
        conditions += [_RUN.day <= chosen.until.toordinal(), _RUN.at < chosen.until.timestamp()]
    if chosen.agent_id:
        conditions.append(_RUN.agent_id == chosen.agent_id)
    if chosen.profile:
        conditions.append(_RUN.profile_key.startswith(chosen.profile, autoescape=True))
    # LIKE would ignore case on SQLite, and not on PostgreSQL.
    lines = (context_line(name, value) for name, value in chosen.context.items())
    return conditions + [sa.func.replace(_RUN.context, line, "") != _RUN.context for line in lines]


def _member(row: Iterable[Any]) -> Member:
    """A member that shares its texts with others, since there is one for each run in each mode."""
    at, run, mode, by_diagnosis, task, day, ending, weight, blame = row
    return Member._make((at, run, intern(mode), by_diagnosis, intern(task), day, intern(ending), weight, blame))


def _census(counts: Iterable[Any], known: dict[str, FailureMode], members: list[Member]) -> Census:
    census = Census(
        defaultdict(Traffic), defaultdict(Cases), Counter(), Counter(), Counter(), Counter(), known, members
    )
    for day, ending, account, dated, inferred, runs, read, weight, squares in counts:
        census.days[day].exact[ending] += runs
        if read:
            census.days[day].diagnosed[ending].add(read, weight, squares)
        if inferred == "failure" and ending == "unverified":
            census.inferred_failures[day].diagnosed[ending].add(read, weight, squares)
        if ending == "failure" and account == "nothing":
            census.unexplained[day] += runs
            census.unread[day] += runs - read
        if ending == "failure" and account == "other":
            census.without_mode[day] += runs
        if not dated:
            census.undated[day] += runs
    return census
