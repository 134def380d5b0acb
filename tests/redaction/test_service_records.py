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


def stored(text, form):
    """What is left of the text, after a tool returned it in that form."""
    is_json = text.startswith(('{"', '[{"', '[["'))
    result = text
    if form == "in JSON":
        result = json.dumps({"said": text})
    elif is_json and form != "as it is":
        data = json.loads(text)
        forms = {"data": data, "indented": json.dumps(data, indent=2), "printed": repr(data)}
        result = forms[form]
    (span,) = redacted(new_scope(), tool(result=result))
    if form == "in JSON":
        return json.loads(span.result)["said"]
    if is_json and form in ("as it is", "indented"):
        return str(json.loads(span.result))
    return str(span.result)


@pytest.mark.parametrize("form", ["as it is", "in JSON", "data", "indented", "printed"])
@pytest.mark.parametrize("title", RECORDS)
def test_the_person_goes_and_the_rest_stays(title, form):
    marked = RECORDS[title]
    result = stored(re.sub("[«»‹›]", "", marked), form)
    elsewhere = re.sub("«.*?»", "", marked)
    words = re.findall(r"\w{4,}", " ".join(re.findall("«(.*?)»", marked)))
    assert [it for it in re.findall("«(.*?)»", marked) if it in result] == []
    assert [it for it in words if it in result and it not in elsewhere] == []
    assert [it for it in re.findall("‹(.*?)›", marked) if it not in result] == []
