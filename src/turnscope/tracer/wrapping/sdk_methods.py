"""The methods of each provider's SDK that are traced, and with what."""

import functools
import sys
from typing import Any

from turnscope.errors import warn_once
from turnscope.tracer.imports import when_imported
from turnscope.tracer.wrapping import (
    attempts,
    bedrock_clients,
    google_clients,
    openai_clients,
    sockets,
)
from turnscope.tracer.wrapping.methods import Function, Wrap

_OPENAI_METHODS: dict[str, Wrap] = {
    "request": openai_clients.traced_request,
    "_process_response": openai_clients.noting_response,
    "_sleep_for_retry": attempts.noting_waits,
}

# By the module and name of a client's class. A client that is traced has `traced_by_turnscope`.
SDK_METHODS: dict[tuple[str, str], dict[str, Wrap]] = {
    ("openai._base_client", "SyncAPIClient"): _OPENAI_METHODS,
    ("openai._base_client", "AsyncAPIClient"): _OPENAI_METHODS,
    ("anthropic._base_client", "SyncAPIClient"): _OPENAI_METHODS,
    ("anthropic._base_client", "AsyncAPIClient"): _OPENAI_METHODS,
    ("google.genai._api_client", "BaseApiClient"): {
        "request": google_clients.traced_request,
        "request_streamed": google_clients.traced_request,
        "async_request": google_clients.traced_request,
        "async_request_streamed": google_clients.traced_request,
        "_request_once": attempts.noting_failures,
        "_async_request_once": attempts.noting_async_failures,
    },
    ("botocore.client", "BaseClient"): {"_make_api_call": bedrock_clients.traced_call},
}

# The classes whose `connect` opens a WebSocket, by module.
_RESPONSES_SOCKETS = dict.fromkeys(
    ("openai.resources.responses.responses", "openai.resources.beta.responses.responses"),
    "Responses AsyncResponses",
)
_REALTIME_SOCKETS = {
    "openai.resources.realtime.realtime": "Realtime AsyncRealtime",
    "openai.resources.beta.realtime.realtime": "Realtime AsyncRealtime",
    "openai.resources.realtime.translations.translations": "Translations AsyncTranslations",
    "openai.resources.live.live": "Live AsyncLive",
    "google.genai.live": "AsyncLive",
    "google.genai.live_music": "AsyncLiveMusic",
    "google.genai._gaos.google_genai": "AsyncGeminiNextGenInteractions",
}
_INTERACTIONS = "google.genai._gaos.basesdk"

# Parts of a client that reach the provider by themselves. They are slow to import and are made
# on first use, so their classes are traced: module, classes, method, and with what.
_PARTS: tuple[tuple[str, str, str, Wrap], ...] = (
    *((*it, "connect", sockets.traced_connection) for it in _RESPONSES_SOCKETS.items()),
    *((*it, "connect", sockets.unread_connection) for it in _REALTIME_SOCKETS.items()),
    (_INTERACTIONS, "BaseSDK", "do_request", google_clients.traced_interaction),
    (_INTERACTIONS, "AsyncBaseSDK", "do_request_async", google_clients.traced_interaction),
    ("google.genai._gaos._hooks.sdkhooks", "SDKHooks", "before_request", attempts.noting_starts),
)


@functools.cache
def trace_parts(library: str) -> None:
    """Trace the parts of a library's clients, for those clients that are traced themselves."""
    for module, classes, name, wrap in _PARTS:
        if module.startswith(f"{library}."):
            when_imported(module, functools.partial(_trace_part, classes, name, wrap))


def _trace_part(classes: str, name: str, wrap: Wrap, module: str) -> None:
    try:
        for class_name in classes.split():
            # Older versions of an SDK have fewer parts.
            owner = getattr(sys.modules[module], class_name, None)
            if method := getattr(owner, name, None):
                setattr(owner, name, _if_client_is_traced(method, wrap(method)))
    except Exception as error:
        warn_once(f"trace {module}", error)


def _if_client_is_traced(method: Function, traced: Function) -> Function:
    def choosing(part: Any, *args: Any, **kwargs: Any) -> Any:
        client = part.__dict__.get("_client") or part.__dict__.get("_api_client")
        # A hook has no client, and looks only at the call that is under way.
        is_traced = getattr(client, "traced_by_turnscope", method.__name__ == "before_request")
        return (traced if is_traced else method)(part, *args, **kwargs)

    return functools.wraps(method)(choosing)
