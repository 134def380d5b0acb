"""Finds the events in a store that a watcher has not told yet."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from turnscope.alerts.rises import WINDOWS, Rise, find_rise
from turnscope.api import queries
from turnscope.api.filters import Filters
from turnscope.api.queries import EndedSession, ModeReport, Reader
from turnscope.display import money, percent
from turnscope.records import Json
from turnscope.times import DAY_S

EventKind = Literal["new_mode", "mode_returned", "mode_spike", "failure_rate", "budget"]


class Alert(NamedTuple):
    """One event. If it is about a mode, the mode's title is added only as it is posted."""

    event: EventKind
    text: str
    example_id: str | None
    fields: Mapping[str, Json]


class Told(Struct):
    """What a watcher remembers, so that it tells of each event once."""

    modes: set[int] = field(default_factory=set)
    # For each mode that came back, when it had been resolved.
    returned: dict[int, int] = field(default_factory=dict)
    # For each series, the time of its last rise. Only later sessions count for the next, so a
    # level that stays high is the new normal, and a further rise is a new event.
    risen_ns: dict[str, int] = field(default_factory=dict)
    budget: tuple[int, float] = (0, 0)  # the latest day that was told, and at what cost


def changes(reader: Reader, filters: Filters, told: Told) -> list[Alert]:
    """The alerts on modes and failure rates that are due. They are noted in `told`."""
    listed = queries.list_modes(reader, filters, ignored=True, with_trends=False)
    modes = {mode.id: mode for mode in listed}
    heeded = {mode.id: mode for mode in modes.values() if mode.state != "ignored"}
    alerts = [*_arrivals(reader, filters, heeded, told)]
    told.modes.update(modes)
    just_told = {alert.fields["mode"] for alert in alerts}
    latest = queries.latest_ended(reader, filters, 2 * int(WINDOWS[-1]))
    for agent, mode_id, rise, example_id in rises(latest, told):
        if mode_id is None:
            text = f"The failure rate of {agent} has risen: {_counts(rise)}"
            alerts.append(Alert("failure_rate", text, example_id, _figures(agent, rise)))
        elif (mode := heeded.get(mode_id)) and mode_id not in just_told:
            text = f"Failure mode #{mode_id} of {agent} is spiking: {_counts(rise)}."
            alerts.append(
                Alert("mode_spike", text, example_id, _about(mode) | _figures(agent, rise))
            )
    return alerts


def _arrivals(
    reader: Reader, filters: Filters, modes: Mapping[int, ModeReport], told: Told
) -> Iterator[Alert]:
    resolved_ns = queries.resolved_times(reader)
    for mode in modes.values():
        named = f"#{mode.id} of {', '.join(mode.agents[:3])}:"
        if mode.state == "regressed" and told.returned.get(mode.id) != resolved_ns.get(mode.id):
            # Its typical session may be from before the fix, and its return another agent's.
            since = structs.replace(filters, mode=mode.id, since_ns=resolved_ns.get(mode.id))
            for latest in queries.list_sessions(reader, since, limit=1):
                told.returned[mode.id] = resolved_ns.get(mode.id, 0)
                text = f"A resolved failure mode is back, {named}"
                yield Alert("mode_returned", text, latest.id, _about(mode))
        elif mode.state == "open" and mode.id not in told.modes:
            yield Alert("new_mode", f"New failure mode {named}", mode.example_id, _about(mode))


def rises(
    latest: Sequence[EndedSession], told: Told
) -> Iterator[tuple[str, int | None, Rise, str]]:
    """Each new rise with its agent, its mode (None for all failures) and its latest session.

    Agents are tested apart, so that a shift of traffic between them is no rise.
    """
    by_agent: defaultdict[str, list[EndedSession]] = defaultdict(list)
    for session in latest:
        by_agent[session.agent].append(session)
    series = len(by_agent) + len({(it.agent, it.mode_id) for it in latest if it.mode_id})
    for agent, sessions in by_agent.items():
        ended_ns = np.array([it.ended_ns for it in sessions])
        mode_ids = np.array([it.mode_id or 0 for it in sessions])
        hits = {None: np.array([it.outcome == "failed" for it in sessions])} | {
            mode_id: mode_ids == mode_id for mode_id in np.unique(mode_ids).tolist() if mode_id
        }
        for mode_id, is_hit in hits.items():
            name = f"{mode_id} {agent}"
            if rise := find_rise(is_hit[ended_ns > told.risen_ns.get(name, 0)], series):
                told.risen_ns[name] = int(ended_ns[-1])
                yield agent, mode_id, rise, sessions[int(np.flatnonzero(is_hit)[-1])].id


def spending(
    reader: Reader, filters: Filters, budget: float, share: float, told: Told
) -> list[Alert]:
    """One alert on a day (in UTC) whose cost has reached `share` percent of the budget.

    A budget that is raised is watched anew, and one that cannot be watched is told too.
    """
    day, near_usd = int(time.time() // DAY_S), budget * share / 100
    since_ns, until_ns = (it * DAY_S * 10**9 for it in (day, day + 1))
    today = structs.replace(filters, since_ns=since_ns, until_ns=until_ns)
    totals = queries.stats(reader, today).totals
    is_partial = totals.unpriced_turns > 0
    if totals.cost_usd is not None and totals.cost_usd >= near_usd:
        level = (day, near_usd)
        text = f"Today's sessions have cost {money(totals.cost_usd, is_partial)} of {money(budget)}"
    elif totals.cost_usd is None and is_partial:
        level = (day, -1)
        text = f"Today's calls have no known price, so the {money(budget)} budget is not watched"
    else:
        return []
    if level <= told.budget:
        return []
    told.budget = level
    dearest = [info.id for info in queries.list_dearest(reader, today, 1)]
    fields = {"cost_usd": totals.cost_usd, "cost_partial": is_partial, "budget_usd": budget}
    return [Alert("budget", text, dearest[0] if dearest else None, fields)]


def _about(mode: ModeReport) -> dict[str, Json]:
    return {
        "mode": mode.id,
        "agent": mode.agents[0] if mode.agents else None,
        "sessions": mode.sessions,
        "failed": mode.failed,
    }


def _figures(agent: str, rise: Rise) -> dict[str, Json]:
    return {
        "agent": agent,
        "latest_sessions": rise.sessions,
        "rate": rise.hits / rise.sessions,
        "earlier_rate": rise.earlier_hits / rise.earlier_sessions,
    }


def _counts(rise: Rise) -> str:
    earlier = percent(rise.earlier_hits / rise.earlier_sessions)
    return f"{rise.hits:,} of the latest {rise.sessions:,} sessions, against {earlier} before"
