"""Tells a request to a model from another API's that has the same path, such as `/responses`."""

import re

from turnscope.providers.fields import Object, as_object, objects
from turnscope.providers.hosts import provider_of
from turnscope.providers.paths import ApiPath

_INPUTS = ("messages", "input", "prompt", "documents", "texts", "query", "file")
# These count only where the path names the model, as Google's and Bedrock's do.
_ALL_INPUTS = (*_INPUTS, "contents", "content", "requests", "inputText", "instances")
_TELLING_FIELDS = {
    *("input_file_id", "training_file", "assistant_id", "tool_outputs"),
    *("previous_response_id", "previous_interaction_id"),
}
_TELLING_PATH = re.compile(r"/(chat/completions|audio/trans\w+|images/(edits|variations))/?$")
_BATCH_IDS = ("batch_", "msgbatch_")


def is_for_a_model(address: str, path: ApiPath, fields: Object | None) -> bool:
    """Whether a request to a billed path is one. `fields` is None if its body cannot be read."""
    if provider_of(address) or path.role == "fetch":  # whose reply will tell
        return True
    if path.role == "batch_fetch":
        return (path.id or "").startswith(_BATCH_IDS) or "/v1beta/" in address
    if fields is None:
        return bool(path.model or _TELLING_PATH.search(address))
    if not _TELLING_FIELDS.isdisjoint(fields) or _has_telling_parts(address, fields):
        return True
    if path.model:
        return path.role == "batch" or any(name in fields for name in _ALL_INPUTS)
    names_model = isinstance(fields.get("model"), str) or "/openai/deployments/" in address
    return names_model and any(isinstance(fields.get(name), str | list) for name in _INPUTS)


def _has_telling_parts(address: str, fields: Object) -> bool:
    """A stored prompt, a batch's requests and a server of one model need no `model`."""
    if str(as_object(fields.get("prompt")).get("id")).startswith("pmpt_"):
        return True
    if any("custom_id" in it for it in objects(fields.get("requests"))[:1]):
        return True
    roles = [it.get("role") for it in objects(fields.get("messages"))[:1]]
    return address.endswith("/chat/completions") and roles in (["system"], ["developer"], ["user"])
