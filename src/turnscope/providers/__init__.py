"""Reads what model providers send and are sent, and prices it.

Input is plain JSON data, as on the wire or as an SDK object's dump. It is never changed, and an
odd shape is read as far as it goes instead of raising.
"""

from turnscope.providers.faults import finish_fault
from turnscope.providers.hosts import provider_of
from turnscope.providers.messages import read_message, read_messages, read_system
from turnscope.providers.paths import read_path, unlisted_path
from turnscope.providers.pricing import price
from turnscope.providers.replies import read_reply
from turnscope.providers.streams import StreamReader
from turnscope.providers.tools import read_tools
from turnscope.providers.usage import read_usage

__all__ = [
    "StreamReader",
    "finish_fault",
    "price",
    "provider_of",
    "read_message",
    "read_messages",
    "read_path",
    "read_reply",
    "read_system",
    "read_tools",
    "read_usage",
    "unlisted_path",
]
