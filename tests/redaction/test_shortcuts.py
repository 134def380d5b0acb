"""What redaction skips or remembers must not change a result."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnscope.records import Message, ModelSpan, Recording, Session, ToolCall, ToolSpan
from turnscope.redaction import MARKER, Redactor
from turnscope.redaction.people.keys import KEYS
from turnscope.settings import Settings

ANN = '{"first_name": "Ann", "last_name": "Okafor"}'
BOB = '{"first_name": "Bob", "last_name": "Lindqvist"}'
GREETING = "Hello Ann and Bob, the word is swordfish99."


def sent(redactor, *messages, hidden=None):
    """The messages as a new session stores them, with each marker as its kind."""
    span = ModelSpan("1", "chat", added=messages)
    redactor.scope(hidden or {}).recording(Recording(Session("1", "1", "desk"), [span]))
    return [MARKER.sub(r"<\1>", repr(it.tool_calls or it.content)) for it in span.added]


def test_a_message_that_comes_again_is_masked_by_what_its_own_session_knows():
    redactor = Redactor(b"key", Settings())
    greeting = Message("user", GREETING)
    for known, expected in 2 * [
        ("nothing", GREETING),
        (ANN, "Hello <name> and Bob, the word is swordfish99."),
        (BOB, "Hello Ann and <name>, the word is swordfish99."),
        ('{"password": "swordfish99"}', "Hello Ann and Bob, the word is <secret>."),
    ]:
        assert sent(redactor, greeting, Message("tool", known))[0] == repr(expected)
        assert sent(redactor, Message("tool", known), greeting)[1] == repr(expected)


def test_calls_that_share_an_id_are_told_apart():
    redactor = Redactor(b"key", Settings())

    def asking(to, hidden=None):
        call = ToolCall("send", {"to": to}, "call_1")
        return sent(redactor, Message("assistant", tool_calls=(call,)), hidden=hidden)[0]

    assert "'the desk'" in asking("the desk")
    assert "'<email>'" in asking("ann@example.com")
    assert "'<secret>'" in asking("the desk", hidden={"send": ["to"]})


SPELLINGS = [
    json.dumps,
    repr,
    lambda text: quote(text, safe=""),
    lambda text: '"' + "".join(f"\\u{ord(char):04x}" for char in text) + '"',
    lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text("ab1 /'\"é&", min_size=1, max_size=4),
    st.lists(st.sampled_from(SPELLINGS), max_size=2),
)
def test_a_learned_secret_is_found_under_any_escapes(middle, spellings):
    secret = f"Zq7x{middle}Wk9v"
    text = f"it was {secret}"
    for spell in spellings:
        text = spell(text)
    spans = [
        ToolSpan("1", "login", arguments={"password": secret}),
        ToolSpan("2", "f", result=text),
    ]
    Redactor(b"key", Settings()).scope({}).recording(Recording(Session("1", "1", "a"), [*spans]))
    assert spans[0].arguments["password"] in spans[1].result


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("phone: 12 34 56", "phone: <phone>"),
        ("to GB29 NWBK 6016 1331 9268 19", "to <iban>"),
        ("from 8.8.4.4", "from <ip>"),
        ("user,apikey\nann,Zq7xWk9v\n", "user,apikey\nann,<secret>\n"),
        (r"path C:\uber, phone 555-0198", r"path C:\uber, phone <phone>"),
    ],
)
def test_values_at_the_edge_of_a_hint_are_found(text, expected):
    masked = MARKER.sub(r"<\1>", Redactor(b"key", Settings()).text(text))
    assert masked == expected


KEYED_VALUES = {"name": "Okafor", "street": "12 Oak St", "birth_date": "1984-03-17"}
KEY_STYLES = [
    str,
    str.upper,
    lambda key: key.replace("_", " "),
    lambda key: key.replace("_", "-"),
    lambda key: key.title().replace("_", ""),
]


@pytest.mark.parametrize("kind", KEYS)
@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(KEY_STYLES), st.booleans())
def test_no_hint_or_stem_rules_out_a_key_of_the_table(kind, data, style, is_escaped):
    letters = st.characters(min_codepoint=0x4E00, categories=["Lo"]) | st.characters(codec="ascii")
    key = style(data.draw(st.from_regex(KEYS[kind], fullmatch=True, alphabet=letters)))
    value = KEYED_VALUES.get(kind, "X4827193K")
    text = json.dumps({key: value}, ensure_ascii=is_escaped)
    assert value not in Redactor(b"key", Settings()).text(text)
