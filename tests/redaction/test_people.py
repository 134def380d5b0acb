"""A person's details: under their keys, and wherever they come back."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.redaction.test_sessions import new_scope, redacted, said, tool
from turnscope.errors import SettingsError
from turnscope.records import ModelSpan, Recording, Session, ToolSpec
from turnscope.redaction import MARKER, Redactor
from turnscope.settings import Settings, changed

redact = Redactor(b"key", Settings()).text

# What is masked stands between « and ».
FOUND = {
    "name": [
        '{"first_name": "«Zoë»", "lastName": "«O\'Neil»"}', "{'Given-Name': '«Ann»'}",
        '{"SURNAME": "«LEE»"}', '{"full_name": "Dr. «Ann» B. van «Leeuwen»"}', '{"姓名": "«张伟»"}',
        "收件人：«王建华»，电话", "- **First Name:** «Ivan», Last name: «Smith».",
        "first_name: «ann»\n",
        "<FirstName>«Ann»</FirstName>", "/find?first_name=«Ann»&x=1",
        "User(id=3, last_name='«Lee»')",
        '{"customer": {"name": "«Ann» «Lee»", "tier": "gold"}}', '{"name": "«Ann»", "gender": "f"}',
        '{"passengers": [{"name": "«Ann»", "seat": "1A"}, {"name": "«Bo»", "seat": "1B"}]}',
        '{"customer_id": "C1", "name": "«Ann» «Lee»"}', "- age: 41\n  name: «Mark» «Davies»",
        '{"name": {"first": "«Ann»", "last": "«Lee»"}}', "Customer(name='«Ann» «Lee»', tier=2)",
        '{"name": [{"family": "«Lee»", "given": ["«Ann»", "«Marie»"]}]}',
        '{"name":{"first":"«Ann»","last":"«Lee»"}}', '{"name":[{"family":"«Lee»"}]}',
        "patient:\n  name: «Ann»\n",
        '{"selector": "#first_name", "text": "«Ann»"}', '{"user.name": "«Ann» «Lee»"}',
        "id,first_name,city\n1,«Ann»,Leeds\n2,«Bo»,York\n",
        "| Name | Gender |\n|--|--|\n| «Ann» | f |",
        "Hi, my name is «Ann» «Lee» and I need help", "My name's «Will».",
        "my name is «ann» «lee», hi",
        "我叫«欧阳娜娜»，", '{"姓": "«张»", "名": "«伟»"}',
        "I'm «Mia» «Li».", "你好，我叫«张伟»想退货", "我叫«王建华»。", "我的名字是«李娜»",
        "你好，我是«张伟»，想退货", "我是«王建华»本人", "我是«欧阳娜娜»。", "我是«刘洋»",
        "dn: uid=al,dc=example\ncn: «Ann» «Lee»\nsn: «Lee»\ngivenName: «Ann»\n",
        '{"cn": ["«Ann» «Lee»"], "sn": ["«Lee»"], "mail": []}',
        '{"commonName": "«Ann» «Lee»", "mail": null}',
        '{"client_name": "«Ann» «Lee»", "client_email": null}',
        '{"clientName": "«Ann» «Lee»", "clientPhone": null, "matter": 7}',
        "crm add --surname «Lee» --tier Gold", 'crm add --name "«Ann» «Lee»" --gender f',
        '["crm", "--first-name", "«Ann»", "--tier", "Gold"]', "crm --full-name «Ann» «Lee»",
        '{"firstName2": "«Ann»", "last_name_value": "«Lee»"}', '{"receiverName": "«张伟»"}',
        "Billing Name: «Ann» «Lee»", '{"shipTo": {"name": "«Ann» «Lee»"}}', '{"曾用名": "«张伟»"}',
        '{"requester": {"name": "«Ann»"}, "organization": {"name": "Pinewheel"}}',
    ],
    "street": [
        '{"address1": "«742 Evergreen Terrace»", "address2": "«Suite 217»", "city": "Austin"}',
        '{"shippingAddress": "«12 Oak St», «Apt 4», Leeds, LS1 4AB"}', "street: «Apple Street 1»\n",
        '{"address": {"line1": "«12 Oak St»", "city": "Leeds"}}',
        "收货地址：北京市朝阳区«建国路88号»",
        '{"user_id": "u1", "address": "«12 Oak St», Leeds"}', "My address is «12 Oak St», Leeds.",
        "crm add --street '«12 Oak St»' --city Leeds", '{"new_address": "«12 Oak St», Leeds"}',
        '{"correspondenceAddress": "«12 Oak St»"}', "The new address is «12 Oak St», Leeds.",
        '{"billing": {"line1": "«12 Oak St»"}}', '{"新地址": "杭州市西湖区«文三路88号»"}',
    ],
    "birth_date": [
        '{"dob": "«1984-03-17»"}', "Date of Birth: «March 17, 1984»", "出生日期：«1984年3月17日»",
        "I was born on «17/03/1984».", "{'birthDate': datetime.date(«1984, 3, 17»)}",
        "crm add --dob «1984-03-17» -v", "crm --date-of-birth=«1984-03-17»",
        '["crm", "--dob", "«1984-03-17»"]', "D.O.B.: «17/03/1984»", "<DOB>«17MAR1984»</DOB>",
        '{"dt_birth": "«1984-03-17»"}', '{"date_of_birth_iso": "«1984-03-17»"}',
    ],
    "id_number": [
        '{"passport_number": "«X4827193K»"}', '{"driversLicense": "«D1234-56789-01»"}',
        "Driver's license: «D1234567»", '{"national_id": "«QQ123456C»"}', "护照号码：«E12345678»",
        '{"vatNumber": "«GB123456789»"}', '{"tax_code": "«RSSMRA85T10A562S»"}',
        "codice_fiscale: «RSSMRA85T10A562S»", "book --passport «X4827193K» --seat 1A",
        '{"tax_id": "«12-3456789»"}', '{"passport": {"number": "«X4827193K»", "country": "GB"}}',
        "Passport No.: «X4827193K»", "Tax ID #: «12-3456789»", '{"customerTin": "«12-3456789»"}',
        '{"id_no": "«X4827193K»"}', '{"document_number": "«X4827193K»", "nationality": "GB"}',
        '{"护照编号": "«E12345678»"}', '{"身份證號碼": "«A123456789»"}',
    ],
    "account": [
        '{"accountNo": "«483920175»"}', "my account number is «0483920175».",
        "银行账号：«48392017»", "Acct #: «483920175»", '{"to_account": "«483920175»"}',
        '{"acc_no": "«483920175»"}', '{"收款账户": "«483920175»"}',
    ],
}  # fmt: skip
HARMLESS = [
    '{"name": "Water Bottle", "product_id": "8310926033", "price": 12.5}', '{"name": "get_user"}',
    '{"name": "Le Marais", "phone": "n/a", "rating": 4.5, "address": "12 Rue Vieille, Paris"}',
    '{"user_id": "u1", "order_id": "W1", "name": "Desk Lamp"}', '{"tool_name": "Search"}',
    '{"user_id": "u1", "items": [{"name": "Desk Lamp", "id": 2}]}', '{"username": "mia_li"}',
    '{"first_name": {"type": "string", "description": "The first name"}}', '{"file_name": "A"}',
    '{"first_name": ["This field is required."]}', '{"required": ["first_name", "dob"]}',
    "first_name = models.CharField(max_length=30)", "first_name: str", "f(first_name=first)",
    "last_name=Lower('x')", '{"full_name": "octo/hello"}', '{"license": "MIT"}',
    "Current APN Name: X",
    '{"email": null, "address": "https://example.com/a 1"}', '{"account_number_last_4": "1235"}',
    '["First name:", "Street:"]', "my name is not on the list", "my name is misspelled.",
    "我叫了外卖",
    "I'm Sorry", "Please give your first name and date of birth.", '{"dob": "YYYY-MM-DD"}',
    '{"name": "Acme Inc", "email": null}', '{"account_id": "A-1001"}',
    '{"range": {"first": "Monday", "last": "Friday"}, "user_id": 1, "sku": 2}', "客户：谢谢",
    '{"user_id": "u1", "first": "Economy"}', '{"用户名": "zw2024"}',
    "| Surname | City |\n|--|--|\n",
    "Full Name: National Institute of Health", "known[prefix + fullname] = mod\n",
    "我是客服", "我是顾客，", "我是白金会员。", "我是程序员", "我是江苏人", "我是高中生",
    "我是小助手", "我是王经理的助理", "我是周五下的单", "我是Plus会员",
    "cn: Domain Admins\nobjectClass: group\n", '{"sn": "C02XK1", "user_id": "u1"}',
    '{"client_name": "Photo Sync", "client_id": "a1"}', '{"tax_code": "txcd_10000000"}',
    '{"tax_code": "1257L"}', "usage: crm [--surname SURNAME] [--dob DOB] [--street ROAD]",
    "  --surname  Family of the person", "docker run --name Web nginx",
    "Customer: Thanks Emma\nAgent: Bye", "Customer: Blue Kettle is broken.", "Owner: Platform Team",
    "From: New York\nTo: San Diego", "请寄到北京", "本人同意", "Hi, this is Acme Support",
    '["--surname", "--dob"]', "The address is 12 Rue Vieille.", '{"to_account": "savings"}',
    '{"hotel_address": "12 Rue Vieille", "email": null}', '{"company_main_address": "1 Park Row"}',
    '{"name": "Louvre", "formatted_address": "99 Rue de Rivoli"}', "门店地址：西湖区文三路88号",
    '{"bind_address": "localhost:80"}', "base_addr: 0x1000 + offset", "下载地址：见第3页",
    '{"document_number": "INV-20931", "total": 3}', "Customer: 何时到",
]  # fmt: skip
CUSTOMER = {
    "first_name": "Will",
    "last_name": "Müller",
    "address1": "12 Oak St",
    "dob": "1984-03-07",
    "account_number": 483920175,
}


def shown(text):
    return MARKER.sub(r"<\1>", text)


@pytest.mark.parametrize(("kind", "text"), [(k, text) for k in FOUND for text in FOUND[k]])
def test_the_detail_and_nothing_else_becomes_a_marker(kind, text):
    plain, expected = re.sub("[«»]", "", text), re.sub("«.*?»", f"<{kind}>", text)
    assert shown(redact(plain)) == expected
    assert redact(redact(plain)) == redact(plain)
    inside = json.loads(redact(json.dumps({"said": plain})))["said"]
    assert inside == redact(plain)


@pytest.mark.parametrize("text", HARMLESS)
def test_things_schemas_and_code_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks, Will! I will call.", "Thanks, <name>! I will call."),
        ("Willow, will_muller_3, Will's", "Willow, will_muller_3, <name>'s"),
        ("WILL MÜLLER or will müller", "<name> <name> or <name> <name>"),
        (json.dumps(["Dear\nMüller"]), json.dumps(["Dear\n<name>"])),
        (json.dumps(["—Will\n1984-03-07"]), json.dumps(["—<name>\n<birth_date>"])),
        ("?q=Will%20M%C3%BCller", "?q=<name>%20<name>"),
        ("to 12 oak street, not 112 Oak St", "to <street>, not 112 Oak St"),
        (
            "March 7th, 1984 or 07.03.1984, not 1984-03-08",
            "<birth_date> or <birth_date>, not 1984-03-08",
        ),
        ('{"to": 483920175}', '{"to": "<account>"}'),
        ('{"city": "Will", "color": "Will"}', '{"city": "Will", "color": "Will"}'),
    ],
)
def test_what_a_key_gave_away_is_masked_where_it_comes_back(text, expected):
    scope = new_scope()
    earlier, _ = redacted(scope, tool(result=text), tool(result=CUSTOMER))
    assert shown(earlier.result) == shown(said(scope, text)) == expected
    assert said(new_scope(), text) == text


def test_equal_values_get_equal_markers():
    scope = new_scope()
    (record,) = redacted(scope, tool(result=CUSTOMER))
    expected = "{first_name} {last_name}, {address1}, {dob}, {account_number}".format(
        **record.result
    )
    assert said(scope, "will müller, 12 Oak Street, 7 March 1984, 483920175") == expected
    assert redact('{"fullName": "Will Müller"}').split('"')[3] == expected.partition(",")[0]
    assert len(set(record.result.values())) == len(CUSTOMER)


def test_a_chinese_name_comes_back_inside_a_sentence():
    scope = new_scope()
    said(scope, json.dumps({"姓名": "王建华"}))
    assert shown(said(scope, "王建华先生您好，建华")) == "<name>先生您好，<name>"


def test_many_people_are_all_remembered():
    names = [f"Z{a}{b}x" for a in "abcdefghijklm" for b in "abcdefghijklm"]
    scope = new_scope()
    said(scope, json.dumps([{"first_name": name} for name in names]))
    assert shown(said(scope, " ".join(names))) == " ".join(["<name>"] * len(names))


def test_agents_tools_and_ids_keep_a_customers_name():
    session = Session("1", "1", "Will", conversation_id="483920175", external_id="Will-7")
    tools = (ToolSpec("Will", "Writes to Müller"),)
    spans = [tool(name="Will", result=CUSTOMER), ModelSpan("2", "chat", tools=tools)]
    new_scope().recording(Recording(session, spans))
    assert (session.agent, spans[0].name, spans[1].tools[0].name) == ("Will",) * 3
    assert (session.conversation_id, session.external_id) == ("483920175", "Will-7")
    assert shown(spans[1].tools[0].description) == "Writes to <name>"


def test_one_setting_turns_kinds_off():
    scope = new_scope(redact_off=("name", "email"))
    text = said(scope, json.dumps(CUSTOMER | {"email": "w@example.com"}))
    assert json.loads(shown(text)) == CUSTOMER | {
        "email": "w@example.com",
        "address1": "<street>",
        "dob": "<birth_date>",
        "account_number": "<account>",
    }
    with pytest.raises(SettingsError, match="redact_off"):
        changed(Settings(), {"redact_off": ["secret"]})


def test_the_allow_list_spares_a_key_or_a_value():
    scope = new_scope(redact_allow=("dob", "Will"))
    kept = json.loads(said(scope, json.dumps(CUSTOMER)))
    assert (kept["dob"], kept["first_name"]) == (CUSTOMER["dob"], "Will")


KEYS = st.sampled_from(["first_name", "name", "dob", "street", "account_number", "email", "text"])
PARTS = st.sampled_from(
    ["Ann", "O'Neil", "12 Oak St", "1984-03-07", "first_name", "dob", "my name is ", "data: ",
     "张伟", ": ", "=", " ", '"', "'", "\\", "\n", ",", "{", "}", "[", "]", "%22",
     "483920175", "nancy"]
)  # fmt: skip
TEXTS = st.lists(PARTS, max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers(-(10**9), 10**9) | st.floats(0, 1e9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | TEXTS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES), st.sampled_from([None, 1]))
@settings(max_examples=300)
def test_json_still_parses(value, indent):
    json.loads(redact(json.dumps(value, indent=indent)))


VALUES_BY_KEYS = {
    "Ann": "first name|last name|given name|family name|middle name|full name|legal name|surname"
    "|forename|nickname|preferred name|birth name|real name|fname|lname|customer name|patient name"
    "|guest name|employee name|person name|contact name|payee name|spouse name|beneficiary name"
    "|candidate name|applicant name|cardholder|card holder name|name on card|given names",
    "12 Oak St": "street|street address|street name|street 1|street line 2|address 1|addr 2"
    "|address line 1|home address|billing address",
    "1984-03-07": "dob|date of birth|birth date|birthday|born on",
    "X4827193": "passport|passport no|drivers license|driving licence number|license number"
    "|dl number|national id|national insurance number|nino|tax id|tax number|taxpayer id|vat id"
    "|government id|id card number|account number|acct no|bank account|social security number",
}
SPELLINGS = [
    str.title,
    lambda key: key.replace(" ", "_"),
    lambda key: key.upper().replace(" ", "-"),
    lambda key: key.title().replace(" ", ""),
    lambda key: key.replace(" ", ""),
]


@pytest.mark.parametrize("value", VALUES_BY_KEYS)
def test_every_key_counts_in_every_spelling(value):
    keys = [spell(key) for key in VALUES_BY_KEYS[value].split("|") for spell in SPELLINGS]
    texts = [form % (key, value) for key in keys for form in ('{"%s": "%s"}', "%s: %s")]
    assert [text for text in texts if value in redact(text)] == []
