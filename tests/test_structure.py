"""Rules of the source that an import contract cannot state."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import turnscope

SOURCE = Path(turnscope.__file__).parent
# The ways to open a transaction or a connection, and to run SQL.
STORE_ONLY = {"reading", "writing", "snapshot", "execute", "executemany"}
OPENERS = ("sqlite3.connect", "database.locked")


def store_only_calls(source):
    return [
        ast.unparse(node.func)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and (node.func.attr in STORE_ONLY or ast.unparse(node.func).endswith(OPENERS))
    ]


@pytest.mark.parametrize(
    "line", ["with store.database.writing() as db: pass", "sqlite3.connect(path)"]
)
def test_a_transaction_is_recognised(line):
    assert store_only_calls(line)


def test_every_transaction_is_inside_the_store():
    outside = {
        str(file.relative_to(SOURCE)): calls
        for file in SOURCE.rglob("*.py")
        if not file.is_relative_to(SOURCE / "store")
        and (calls := store_only_calls(file.read_text(encoding="utf-8")))
    }
    assert outside == {}


def test_no_two_classes_share_a_name():
    names = Counter(
        name
        for file in SOURCE.rglob("*.py")
        for name in re.findall(r"^class ([A-Z]\w*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert names["Recording"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_no_sql_numbers_its_placeholders():
    """Python 3.12.0 to 3.12.3 warn on each `?1`, which under `-W error` loses the write."""
    numbered = [
        str(file.relative_to(SOURCE))
        for file in (SOURCE / "store").rglob("*.py")
        if re.search(r"\?\d", file.read_text(encoding="utf-8"))
    ]
    assert numbered == []
