"""The typed queries under the reports, for views that need more than `--json` has.

Each takes the reader that `Reports.reader()` gives. The command line, the TUI and the pytest
plugin reach the store's read side through this list alone. It is not public.
"""

from turnscope.store.modes.mode_rows import UNEXPLAINED
from turnscope.store.modes.report import ModeReport, list_modes
from turnscope.store.read.choices import attribute_choices, attribute_names, label_choices
from turnscope.store.read.conversations import (
    Conversation,
    ConversationInfo,
    Request,
    last_in_conversation,
    list_conversations,
    read_conversation,
    user_of,
)
from turnscope.store.read.costs import CostGroup, costs_by
from turnscope.store.read.highlights import list_dearest, list_running
from turnscope.store.read.judgements import Judged, list_judged, unjudged_ids
from turnscope.store.read.latest import EndedSession, latest_ended, resolved_times
from turnscope.store.read.reader import Reader
from turnscope.store.read.sessions import (
    SORTS,
    SessionDetail,
    SessionInfo,
    count_sessions,
    find_session,
    finished_ids,
    list_sessions,
    position_of,
    session_detail,
    sessions_among,
)
from turnscope.store.read.similar import most_similar_healthy
from turnscope.store.read.tasks import TaskReport, list_tasks
from turnscope.store.read.tools import ToolReport, errors_by_mode, list_tools, wilson_interval
from turnscope.store.read.totals import Stats, drops, stats
from turnscope.store.read.trends import Series, Trends, tool_trends, trends

__all__ = [
    "SORTS",
    "UNEXPLAINED",
    "Conversation",
    "ConversationInfo",
    "CostGroup",
    "EndedSession",
    "Judged",
    "ModeReport",
    "Reader",
    "Request",
    "Series",
    "SessionDetail",
    "SessionInfo",
    "Stats",
    "TaskReport",
    "ToolReport",
    "Trends",
    "attribute_choices",
    "attribute_names",
    "costs_by",
    "count_sessions",
    "drops",
    "errors_by_mode",
    "find_session",
    "finished_ids",
    "label_choices",
    "last_in_conversation",
    "latest_ended",
    "list_conversations",
    "list_dearest",
    "list_judged",
    "list_modes",
    "list_running",
    "list_sessions",
    "list_tasks",
    "list_tools",
    "most_similar_healthy",
    "position_of",
    "read_conversation",
    "resolved_times",
    "session_detail",
    "sessions_among",
    "stats",
    "tool_trends",
    "trends",
    "unjudged_ids",
    "user_of",
    "wilson_interval",
]
