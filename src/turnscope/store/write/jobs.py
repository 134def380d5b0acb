"""Counts a batch or a background reply once, however many processes fetch its result."""

from collections.abc import Iterable

from turnscope.records import ModelSpan, Recording
from turnscope.store.store import Store


def bill_each_job_once(store: Store, recordings: Iterable[Recording]) -> None:
    """Take the bill off each span whose job another span has been billed for."""
    spans = (span for recording in recordings for span in recording.spans)
    jobs = [it for it in spans if isinstance(it, ModelSpan) and it.is_job and it.response_id]
    if not jobs:
        return
    with store.database.writing() as db:
        for span in jobs:
            if span.usage is None and not (span.fault or span.cost_usd == 0):
                # It starts the job. A server of one's own may use an id again.
                db.execute("DELETE FROM billed_job WHERE id = ?", (span.response_id,))
            elif span.usage and span.status == "done":
                claim = (span.response_id, span.id)
                db.execute("INSERT OR IGNORE INTO billed_job VALUES (?, ?)", claim)
                [(payer,)] = db.execute("SELECT span_id FROM billed_job WHERE id = ?", claim[:1])
                if payer != span.id:
                    span.usage, span.cost_usd, span.cost_partial = None, 0.0, False
