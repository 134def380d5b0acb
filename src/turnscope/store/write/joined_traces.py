"""Remembers which traces are stored as part of another, so that their late spans follow."""

from collections.abc import Collection, Mapping

from turnscope.store.database import LIST, listed
from turnscope.store.store import Store


def read_hosts(store: Store, trace_ids: Collection[str]) -> dict[str, str]:
    """The host of each of these traces that has one."""
    with store.database.reading() as db:
        query = f"SELECT trace_id, host_id FROM joined_trace WHERE trace_id IN {LIST}"
        return dict(db.execute(query, (listed(trace_ids),)))


def save_hosts(store: Store, hosts: Mapping[str, str]) -> dict[str, str]:
    """Record the hosts, and return those that stand. One that was given up takes no spans."""
    with store.database.writing() as db:
        db.executemany(
            "INSERT OR IGNORE INTO joined_trace SELECT :trace, :host"
            " WHERE NOT EXISTS (SELECT 1 FROM duplicate_trace WHERE trace_id = :host)",
            [{"trace": trace, "host": host} for trace, host in hosts.items()],
        )
    return read_hosts(store, hosts)
