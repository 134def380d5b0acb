"""Each kind of request, and how its sessions ended."""

from msgspec import Struct
from sqlalchemy import select

from turnscope.store.read import models
from turnscope.store.read.adding import add_up
from turnscope.store.read.filters import Filters
from turnscope.store.read.reader import Reader
from turnscope.store.read.sums import VERDICTS

_TASK = models.table(models.TaskRow)


class TaskReport(Struct):
    """One task, as far as the matching sessions show it."""

    id: int
    title: str
    agent: str
    sessions: int = 0
    failed: int = 0
    recovered: int = 0
    suspect: int = 0

    @property
    def failure_rate(self) -> float:
        """The share of its sessions that failed."""
        return self.failed / self.sessions


def list_tasks(reader: Reader, filters: Filters) -> list[TaskReport]:
    """The tasks of the matching sessions, those with most failures first."""
    groups = ["task_id", "agent", "outcome", "suspect"]
    rows = add_up(reader, filters, VERDICTS, groups, ["sessions"])
    titles = dict(reader.rows(select(_TASK.c.id, _TASK.c.title)))
    tasks: dict[int, TaskReport] = {}
    for task_id, agent, outcome, is_suspect, sessions in rows:
        if task_id in titles:
            task = tasks.setdefault(task_id, TaskReport(task_id, titles[task_id] or "", agent))
            task.sessions += sessions
            if outcome == "failed":
                task.failed += sessions
            elif outcome == "recovered":
                task.recovered += sessions
            if is_suspect:
                task.suspect += sessions
    return sorted(tasks.values(), key=lambda it: (-it.failed, -it.suspect, -it.sessions, it.id))
