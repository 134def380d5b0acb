"""An alert as a message for Slack's incoming webhooks, and the posting of it."""

import re
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import requests
from msgspec import json

from turnscope.alerts.events import Alert
from turnscope.display import one_line, printable_json
from turnscope.errors import SettingsError
from turnscope.otlp.export.destination import is_this_host

TIMEOUT_S = 10
_TEXT_CHARS = 500
# Chat services make mentions, links and code of these, and look-alikes read the same.
_LOOK_ALIKES = str.maketrans("<>@`", "‹›＠'")
# They also link what looks like an address, or like Markdown's [text](address).
_INSIDE_A_LINK = re.compile(r"(?<=:)(?=//)|(?<=\w)(?=\.[^\W\d]{2})|(?<=\])(?=\()|(?<=&)(?=[\w#])")
_ZERO_WIDTH_SPACE = "\u200b"


def _inert(text: str) -> str:
    return _INSIDE_A_LINK.sub(
        _ZERO_WIDTH_SPACE, one_line(text, _TEXT_CHARS).translate(_LOOK_ALIKES)
    )


def body_of(alert: Alert, store: Path | None) -> str:
    """The JSON that waits to be posted. Its command names `store`, if that is given."""
    words = ["turnscope", *(["show", alert.example_id] if alert.example_id else ["costs"])]
    command = shlex.join([*words, "--db", str(store)] if store else words)
    fields = {key: _inert(it) if isinstance(it, str) else it for key, it in alert.fields.items()}
    body = {
        "text": f"{_inert(alert.text)}\n`{command}`",
        "unfurl_links": False,
        "id": uuid.uuid4().hex,  # the same if it is posted again
        "event": alert.event,
        **fields,
        "example_id": alert.example_id,
        "command": command,
    }
    return printable_json(body).decode()


def titled(body: str, titles: Mapping[int, str]) -> str:
    """Add the title that an alert's mode has now.

    A title quotes recorded text, which can be masked or deleted while the alert waits.
    """
    fields = json.decode(body)
    if "mode" not in fields:
        return body
    title = _inert(titles.get(fields["mode"], ""))
    text = fields["text"].replace("\n", f" {title}\n", 1)
    return printable_json(fields | {"text": text, "title": title}).decode()


class PostError(Exception):
    """The receiver did not accept an alert. The message never holds its URL."""

    def __init__(self, reason: str, is_about_the_body: bool = False) -> None:
        super().__init__(reason)
        self.is_about_the_body = is_about_the_body


class Webhook:
    """A receiver. Its URL is a secret."""

    def __init__(self, url: str) -> None:
        self.url = url.strip()
        try:
            parts = urlsplit(self.url)
            host = parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
        except ValueError:
            host = None
        if not host:
            raise SettingsError("the webhook must be a URL that starts with https:// or http://")
        self._is_local = is_this_host(host)

    def post(self, body: str) -> None:
        """Post once, or raise PostError."""
        try:
            with requests.Session() as session:
                session.trust_env = not self._is_local
                status = session.post(
                    self.url,
                    body.encode(),
                    headers={"content-type": "application/json"},
                    timeout=TIMEOUT_S,
                    allow_redirects=False,
                    stream=True,  # the reply is not read
                ).status_code
        except (requests.RequestException, ValueError) as error:
            raise PostError(type(error).__name__) from None  # its own words quote the URL
        if not 200 <= status < 300:
            raise PostError(f"HTTP {status}", is_about_the_body=status in (400, 413, 422))
