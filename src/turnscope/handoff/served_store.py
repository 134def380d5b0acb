"""A store for a server whose answers must be quick even while agents write to it."""

from turnscope.api.filters import Filters
from turnscope.api.queries import Reader, count_sessions
from turnscope.api.reports import Reports
from turnscope.clustering.causes import assign_causes

# Past this, comparing even a few new sessions with their neighbours takes about a second.
MAX_SESSIONS_WAITED_FOR = 5_000


class ServedStore(Reports):
    """In a large store, it gives new failures their modes but leaves the rest of clustering."""

    is_behind = False  # set when it has left something, for the server to see to and reset
    wants_indexing = False  # which is the server's to see to as well, but changes no answer

    def reader(self, modes: bool = False, keep_copy: bool = False) -> Reader:
        reader = super().reader(keep_copy=keep_copy)
        self.wants_indexing = self.needs_indexing()
        if not (modes and self.needs_grouping()):
            return reader
        if count_sessions(reader, Filters()) > MAX_SESSIONS_WAITED_FOR:
            self.prepare_to_write()
            if not reader.is_copy:  # which no other process could bring up to date
                self._or_on_a_copy(assign_causes)
                self.is_behind = True
                return reader
        return super().reader(modes, keep_copy)
