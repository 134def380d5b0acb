"""Made-up records in the shapes that real services give.

In `service_records.txt`, what must go stands between « and », and what must stay between ‹ and ›.
"""

import json
import re
from pathlib import Path

import pytest

from tests.redaction.test_sessions import new_scope, redacted, tool

_, *_PARTS = re.split(
    r"(?m)^## (.*)\n", Path(__file__).with_name("service_records.txt").read_text("utf-8")
)
RECORDS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


@pytest.mark.parametrize("in_json", [False, True])
@pytest.mark.parametrize("title", RECORDS)
def test_the_person_goes_and_the_rest_stays(title, in_json):
    marked = RECORDS[title]
    text = re.sub("[«»‹›]", "", marked)
    (span,) = redacted(new_scope(), tool(result=json.dumps({"said": text}) if in_json else text))
    result = json.loads(span.result)["said"] if in_json else span.result
    elsewhere = re.sub("«.*?»", "", marked)
    words = re.findall(r"\w{4,}", " ".join(re.findall("«(.*?)»", marked)))
    assert [it for it in re.findall("«(.*?)»", marked) if it in result] == []
    assert [it for it in words if it in result and it not in elsewhere] == []
    assert [it for it in re.findall("‹(.*?)›", marked) if it not in result] == []
    if text.startswith('{"'):
        json.loads(result)
