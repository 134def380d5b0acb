"""Looks at a store again and again, and posts what is new to one webhook."""

import hashlib
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import json

from turnscope.alerts import events
from turnscope.alerts.rises import LOOK_EVERY_S
from turnscope.alerts.webhook import PostError, Webhook, body_of, titled
from turnscope.api import queries
from turnscope.api.filters import Filters
from turnscope.api.reports import Reports
from turnscope.errors import StoreError, warn_once
from turnscope.redaction import load_key
from turnscope.settings import Settings
from turnscope.store import Store
from turnscope.store.locks import try_lock
from turnscope.store.write import alerts


class AlertWatcher:
    """What it has told is kept in the store, so a restart repeats nothing and loses nothing."""

    def __init__(
        self,
        settings: Settings,
        url: str,
        agent: str | None,
        budget: float | None,
        budget_share: float,
        say: Callable[[str], None],
    ) -> None:
        self._webhook = Webhook(url)
        self._filters = Filters(agent=agent)
        self._budget = budget
        self._budget_share = budget_share
        self._say = say
        self._store = Store(settings.store_path(), settings)
        self._store.database.check_writable()  # which makes the store, if it is the first to come
        self._shown_path = self._store.path if settings.db else None
        self._reports = Reports(settings)
        identity = ascii([self._webhook.url, agent]).encode()
        key = load_key(self._store.path)
        self._name = hashlib.blake2b(identity, digest_size=8, key=key).hexdigest()
        self._last_problem: str | None = None

    def close(self) -> None:
        """Let go of the store."""
        self._reports.close()
        self._store.close()

    def run(self, stop: threading.Event) -> None:
        """Look until `stop` is set. Nothing that goes wrong in one look ends the watch."""
        while not stop.is_set():
            try:
                self.look()
            except StoreError as error:
                self._complain(str(error))
            except Exception as error:
                warn_once("look for alerts", error)
            stop.wait(LOOK_EVERY_S)

    def look(self) -> bool:
        """Queue the alerts that are due, and post all that wait. False if some still wait."""
        lock = try_lock(Path(f"{self._store.path}.watch-{self._name}"))
        if lock is None:  # another process is looking for the same receiver just now
            return True
        with lock:
            self._queue_new()
            return self._post_waiting()

    def _queue_new(self) -> None:
        database, reader = self._store.database, self._reports.reader(modes=True)
        saved = alerts.told(database, self._name)
        told = json.decode(saved or "{}", type=events.Told)
        found = events.changes(reader, self._filters, told)
        if saved is None:
            found = []  # what happened before the first look is no news
        if self._budget is not None:
            found += events.spending(reader, self._filters, self._budget, self._budget_share, told)
        if saved is None or told != json.decode(saved, type=events.Told):
            bodies = [body_of(alert, self._shown_path) for alert in found]
            alerts.queue(database, self._name, json.encode(told).decode(), bodies)

    def _post_waiting(self) -> bool:
        is_done = True
        waiting = alerts.waiting(self._store.database, self._name)
        titles = self._titles() if waiting else {}
        for key, stored in waiting:
            body = titled(stored, titles)
            try:
                self._webhook.post(body)
            except PostError as error:
                self._complain(
                    f"the webhook did not take an alert ({error}); it waits in the store"
                )
                if not error.is_about_the_body:
                    return False
                is_done = False  # one that is refused must not hold up the rest
            else:
                alerts.mark_posted(self._store.database, key)
                self._say("Posted: " + json.decode(body)["text"].partition("\n")[0])
        if is_done:
            self._last_problem = None
        return is_done

    def _titles(self) -> dict[int, str]:
        modes = queries.list_modes(self._reports.reader(modes=True), self._filters, ignored=True)
        return {mode.id: mode.title for mode in modes}

    def _complain(self, problem: str) -> None:
        if problem != self._last_problem:
            self._last_problem = problem
            self._say(f"Warning: {problem}.")
