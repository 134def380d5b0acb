"""Source code that only mentions a secret, and the tables that database tools return."""

import json
import re

import pytest

from tests.redaction.test_sessions import redacted, tool
from turnscope.redaction import MARKER, Redactor
from turnscope.settings import Settings

redact = Redactor(b"key", Settings()).text

SPARED = [
    '{"access_token": {"location": "query", "enum": ["v1beta", "v2"]}}', "GPG_ERR_NO_SECRET = 1776",
    '{"sshKeys": [{"name": "laptop-2024"}]}', '{"cvc": "collocational verb construction"}',
    '{"test:cookies": "borp -p test/cookie.js"}', "#define DISABLE_BEARER 0x4102",
    'The commands identified by "code" are run.', "perldoc -u Some::Module", "[ <secret>, ... ]",
    "{'5730542': {'en': 'Movil'}, '5730543': {}}", "WITH TILDE;0069 0307 0303",
    'secret := "%s/%s/%s"', "auth: *(optional)* A tuple", "or C<passwd>.  Call it\nsoon",
    "|An invalid client secret was provided.|Ensure it is right|", 'Addr2line = "addr2line"',
    '{"机器人": "王者"}', "负责人：市场部",
    "Chrome/18.0.1025.166 Mobile Safari",
    "type token uint16\n", "\tCookie int64\n\tSize int64", "var tokenString = map[int]string{",
    "  auth: url.user || url.name\n", 'self.token = token or read("A")',
    'headers={"Authorization": "Bearer ..."}', "db://<user>:<password>@<host>",
    "def put(self, cookie: Cookie) -> None:", "    api_key: Acme API key for the search",
    "user = password = port = None", 'end_token: str = "__no_token__"', "_authToken=MYTOKEN",
    '{"api_key": "ACME_API_KEY"}', "  // 4.2.1.3\n", "rfc#section-5.1.2.2", "OID_NAME = '2.5.4.3'",
    '<div class="sk-panel__long-content">', "15:04:05 -0500 2019", "[1 4294967295]",
    '{"hotel": {"name": "Les Pins", "address": "12 Rue Haute", "phone": null}}',
    "[('first_name', 'asc'), ('city', 'desc')]", '[["first_name", "last_name"], ["city", "zip"]]',
    '{"customer": "Acme Corp"}', '{"name": "Chat", "fullname": "a/chat", "description": "A bot"}',
    "  // Load it, see 5.4.3.1\n", "gcc@8.5.0-2.el8.alma", "password=$p", "arxiv `0705.1234`",
    "{-4576982950128230565, 1}", 'USER_FULL_NAME: Final = "user.full_name"', "{otp: <2fa code>}",
    '{"Credentials": "AsyncCredentials"}', "exports.BasicAuth = exports.Ok = void 0",
    "token: Token to check requests", "kinds.Cookie = kinds.reader([\n",
    "f(token=env_token if a else b)", "let{accessToken:e,userId:t}=(0,n.f)()",
    "Api(token=token).create(item)", "\t\tSessionToken: session,\n", "\tPw = 0x48 // a prefix",
    "Args:\n    api_key: Overrides the one in the file\n", "    :param password: When `True`, hide",
    "List<HttpCookie> jar = null;", "for (String cookie : all) {", "set <api-key> to it\nok",
    "example.com/sdk/credentials v1.17.69 h1:", 'icredentials "example.com/x/credentials"',
    'token = r"[a-z0-9]+"', 'hint_token = f"_{suffix}"', 'static_token = "static-token"',
    '{"client_secret": "ACME_CLIENT_SECRET"}', '{"api_key": "sk-..."}', 'api_key: "Key | None"',
    '{"Authorization": "Bearer ${TOKEN}"}', '{"api_key_header": "x-api-key"}',
    '["ACME_API_KEY", "ACME_WEBHOOK_URL"]', '{"listSecrets": {"path": "v1/list"}}',
    '{"auth": {"oauth2": {"scopes": ["https://a.example/read"]}}}', 'Bearer realm="api"', "db://user:pass@host",
    'type: hidden ? "password" : "text"', "  token = TOKEN_BLOCK_END", "use auth= instead of it",
    '_STATE_COOKIE = "app_sign_in"', 'Set("Authorization", "token "+os.Getenv("A"))',
    "1.9.0 2024-04-04", "[228 184 150]", "{+120000000, 1}", "SHT_LOOS + 268435446,",
    "see bug 6226489", "arn:aws:ssm-contacts:us-east-2:682428703967:page", "13 12 11 10 9 8 1",
    "8ACC 8CAB 9084 9451 9593", "1918872074 1301496 /usr/bin/cc", " * @jls 9.6.4.6",
    "psycopg2 >= 2.7.3.1", 'testAddress1 = "test_address_1"', "-----BEGIN PRIVATE KEY-----...",
    "Args:\n    full_name: Fully qualified name of it\n", '{"sid": 4812}', "Sid: good morning",
    "arn:aws:secretsmanager:us-west-2:123456789012:secret:Db-1a2b3c", "// C++14 20.8.2.2.7",
    "000000024368  007100000007 R_X86_64", '{"ClientKey": "path/to/key"}',

    "kind == AsmToken::EndOfStatement;", "#define PLUG_TOKEN 0x54762486",
    '{"LockToken": "a1-b2-c3d4"}',
    "  token: OAuth2Token,\n", "TTCGAGACCAGCCTGGCCAACATGGTGAAACC",
    "/* 6.1.2.1 Jack */",
    "linux-2.6.35.4/arch", "arn:aws:iam::094249569039:role", '"1.3.6.1.5.5.7.48.1.2"',

    "000023a0: 0000 0000 6039 0200 0000 1a00 0800 0000",
    "5A62 5EB3 655D\n5317 3933 9273\n8D1D 5B5B",
    "Unix(-19012425939, 6)", 'a{b="c"} 1001 6000000', "(JLS 15.12.2.4)", "mask 255.0.0.0",
    "Core::Credentials::TokenCredential> a", "pass :data:`CLIENT`", "fn f(token: &mut Token)",
    "  -W, --password       force password prompt", "f(\n  a, api_key=resolved_key\n)",
    '{"Sid": "AllowS3Read20240101"}', '{"memberName": "UploadId"}', "\tin  FullName\n\tWant bool\n",

    "The link to reset the password is https://a.example/r/1", "Token: [Get one](a.md)",
]  # fmt: skip
# What is masked stands between « and ».
MASKED = [
    "create user ann identified by '«walrus»'", "grant x to 'a'@'%' identified by '«walrus»'",
    '{"name_first": "«Orla»", "cust_name": "«Quill»", "birth_dt": "«1980-02-03»"}',
    "# the DNS server is «9.9.9.9»",
    '{"customer": "«Orla» «Quill»", "total": 3}',
    '{"name": "«Orla»", "email": null, "description": "VIP"}',
    "[('first_name', '«Orla»'), ('city', 'Cork')]",
    '{"columns": ["id", "first_name"], "rows": [[1, "«Orla»"], [2, "«Pat»"]]}',
    '[["id", "last_name", "dob"], [1, "«Quill»", "«1980-02-03»"]]',
    "INSERT INTO users (id, first_name, city) VALUES (1, '«Orla»', 'Cork'), (2, '«Pat»', 'Rome');",
    " id | last_name \n----+-----------\n  1 | «Quill»\n",
    "+----+-----------+\n| id | last_name |\n+----+-----------+\n|  1 | «Quill»     |\n",
    "   id first_name  city\n0   7       «Orla»  Cork\n1   8   «Mary» «Ann»  Rome",
    '{"password": "«your-mum...»"}', '{"db_password": "«x-files»"}', '{"db_password": "«word»"}',
    "db:\n    password: «open the pod bay doors»\n", "{User:bob Password:«walrus»}",
    '{"auth": {"code": "«x7Kq92mPz»"}}', "from pod-«10.1.2.3»", "sid=«q8Zr1xKd93LmPw0v»; a=b",
    'cfg[:password] = "«walrus»"', "<password>«walrus»\n<b>", "password: «MY_SECRET_VALUE»",
    "password=«0xDEADBEEF»", '{"auth": {"prod": {"x": "«x7Kq92mPz»"}}}',
    "To reset your password: https://accounts.shop.example/password-reset/start?token=«asfb3y2cd»",
    "password = «hunter2» if it is new", "password: «Walrus» and token: ok",
]  # fmt: skip


@pytest.mark.parametrize("wrap", [str, json.dumps])
@pytest.mark.parametrize("marked", SPARED + MASKED[:-2])
def test_only_what_is_marked_is_masked(marked, wrap):
    text = wrap(re.sub("[«»]", "", marked))
    assert MARKER.sub("#", redact(text)) == wrap(re.sub("«.*?»", "#", marked))


@pytest.mark.parametrize("marked", MASKED[-2:])
def test_a_password_before_other_words_is_still_masked(marked):
    assert re.search("«(.*)»", marked)[1] not in redact(re.sub("[«»]", "", marked))


def test_a_long_text_that_many_sessions_have_is_still_searched_for_each_person():
    redactor = Redactor(b"key", Settings())
    prompt = "Be kind. " * 200 + "Ask Orla, 王小明 or whoever is of 7 March 1984."
    people = [{"first_name": "Pat"}] * 10
    people += [{"first_name": "Orla"}, {"姓名": "王小明"}, {"dob": "1984-03-07"}]
    spans = [redacted(redactor.scope({}), tool(result=it), tool(result=prompt)) for it in people]
    assert [len(MARKER.findall(it[1].result)) for it in spans] == [0] * 10 + [1, 1, 1]


PROGRAM = "\n// Signs in.\nfunc main() {\n\tc := dial()\n\t%s\n\treturn c\n}\n"


@pytest.mark.parametrize("wrap", [str, json.dumps])
@pytest.mark.parametrize(
    "marked",
    [
        "// a default token is encountered.”", "// groupname:password:GID", "clientAuth = tls.Any",
        'check("0403060130", 17179869184)', "// Set clientAuth to RequireAnyCert",
        "n = 020 7946 0018",
        'password = "«walrus»"', "// the password is «hunter2»", "// my password is «walrus»",
        'run("PGPASSWORD=«walrus» psql")', "// token: «x7Kq92mPzLw4»", "// password: «walrus»",
        'send("«+442079460018»", "«13812345678»", "«4111111111111111»")', "phone := «02079460018»",
    ],
)  # fmt: skip
def test_in_a_program_it_takes_more_to_be_masked(marked, wrap):
    text = wrap(PROGRAM % re.sub("[«»]", "", marked))
    assert MARKER.sub("#", redact(text)) == wrap(PROGRAM % re.sub("«.*?»", "#", marked))
