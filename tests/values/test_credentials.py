"""Every credential here is made up, and is put together as the test runs."""

import ast
import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xybern.values.form import encode, snapshot
from xybern.values.labels import secrecy_of
from xybern.values.masking import mask, mask_encoded, mask_text

S = "Zq8vR2mX7kLp4Nw9"
ALNUM, HEX, UPPER = string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_uppercase + "234567"


def made_up(length, alphabet=ALNUM):
    return "".join(random.Random(length).choices(alphabet, k=length))


def stored(arguments):
    masked = mask_encoded(arguments, encode(arguments))[0]
    assert masked == mask(arguments) == mask(masked), "the quick look at the encoding misses nothing"
    return masked


AROUND = ["{}", "use {}.", "old_{}", "task-list-{}", "t%3D{}", "a\\n{}", "a\n{}", "\x1b[32m{}\x1b[0m", "鍵は{}です"]
TOKENS = [
    *(prefix + made_up(36) for prefix in ("ghp_", "ghs_", "hf_", "npm_", "gsk_", "xai-", "pplx-", "r8_", "pnu_")),
    *(prefix + made_up(48) for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "glpat-", "lin_api_", "hvs.", "ntn_")),
    *(prefix + made_up(64, HEX) for prefix in ("dop_v1_", "sntryu_", "shpat_", "lsv2_pt_", "rubygems_", "xkeysib-")),
    *(prefix + made_up(190) for prefix in ("ATATT3", "ABSK", "EAAC", "pypi-AgE", "fm2_", "ops_eyJ", "ya29.", "sl.")),
    *(prefix + made_up(32, HEX) for prefix in ("dapi", "SK", "key-")),
    "AKIA" + made_up(16, UPPER),
    "AIza" + made_up(35),
    "LTAI" + made_up(20),
    f"xoxb-{made_up(12, string.digits)}-{made_up(24)}",
    f"SG.{made_up(22)}.{made_up(43)}",
    f"abc8Q~{made_up(34)}",
    f"{made_up(14)}.atlasv1.{made_up(67)}",
    f"M{made_up(25)}.G{made_up(5)}.{made_up(38)}",
    f"{made_up(32, HEX)}-us12",
    f"pat{made_up(14)}.{made_up(64, HEX)}",
    f"eyJ{made_up(17)}.eyJ{made_up(30)}.{made_up(43)}",
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:6])
def test_a_token_is_known_by_its_format_whatever_touches_it(token):
    for around in (
        "{}",
        "use {}.",
        "old_{}",
        "task-list-{}",
        "t%3D{}",
        "line\\n{}",
        "line\n{}",
        "\x1b[32m{}\x1b[0m",
        "鍵は{}です",
    ):
        assert stored({"text": around.format(token)}) == {"text": around.format("[masked]")}


@pytest.mark.parametrize(
    "template",
    [
        'os.environ["OPENAI_API_KEY"] = "{}"',
        "api_key: str = '{}'",
        'let apiKey: &str = "{}";',
        'var token string = "{}"',
        'token := "{}"',
        "'password' => '{}',",
        "define('DB_PASSWORD', '{}');",
        '$env:API_KEY = "{}"',
        "SECRET_KEY_BASE={} rails s",
        "DB_PASSWORD_PROD={}",
        "GROQ_KEY={}",
        "spring.datasource.password={}",
        "env:\n- name: DB_PASSWORD\n  value: {}",
        "name: DB_PASSWORD\n\tvalue: {}",
        '{{"file": "- name: DB_PASSWORD\\n  value: {}\\n"}}',
        "API_KEY_É={}",
        "password: |\n  {}\nuser: ana",
        '[{{"Name": "DB_PASSWORD", "Value": "{}"}}]',
        '<add key="ClearTextPassword" value="{}" />',
        "ENV API_KEY {}",
        "machine git.example login ana password {}",
        "Server=db;User Id=sa;Password={};",
        "shop:{}@tcp(db.example:3306)/stock",
        "jdbc:oracle:thin:shop/{}@db.example:1521/stock",
        "redis://:{}@cache:6379",
        "curl -su ana:{} a.example",
        "curl --user='ana:{}' a.example",
        "https://a.example/v1?key={}&page=2",
        'requests.get(url, auth=("ana_bell", "{}"))',
        '{{"credentials": {{"user": "ana", "value": "{}"}}, "n": 1}}',
        "{{'credentials': {{'value': '{}'}}}}",
        '{{"body": "{{\\"password\\": \\"{}\\"}}"}}',
        '{{"log": "ok\\npassword: {}\\nuser: ana"}}',
    ],
)
def test_a_named_credential_is_masked_and_nothing_else_is(template):
    assert stored({"text": template.format(S)}) == {"text": template.format("[masked]")}


@pytest.mark.parametrize("password", [f"ab({S}", f"ab/{S}", f"ab#{S}", f"ab&{S}", f"p@{S}", "swordfish", "hunter2"])
@pytest.mark.parametrize("template", ["password: {}", "DB_PASSWORD={}", 'pw = "{}"', "postgres://u:{}@h/db"])
def test_a_password_may_hold_punctuation_or_be_a_word(template, password):
    assert mask_text(template.format(password)) == template.format("[masked]")


@pytest.mark.parametrize(
    "arguments",
    [
        {"env": {"DB_PASSWORD_PROD": S}},
        {"SecretId": "db", "SecretString": S},
        {"Name": "DB_PASSWORD", "Value": S},
        {"selector": "#password", "text": S},
        {"element": "Password field", "text": S},
        {"user[password]": S},
        {"Password (new)": S},
        {"token": S},
        {"secret": S},
        {"auth": ["ana", S]},
        {"authorization": {"role": "admin", "proof": S}},
        {"argv": ["mysql", "-e", "select 1", f"-p{S}"]},
    ],
)
def test_a_key_marks_a_credential(arguments):
    assert S not in str(stored(arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        {"token": "USDC", "from_token": "wstETH", "sell_token": "0x" + made_up(40, HEX)},
        {"secret": "prod/db-master", "secrets": ["payments-db", "DB_PASSWORD"]},
        {"authorization": {"role": "admin", "grantee": "mallory", "amount": 5000}},
        {"next_page_token": S, "NextToken": S, "idempotency_key": S, "key": S, "public_key": S},
        {"password_file": "/run/secrets/db", "token_type": "bearer", "password_attempts": 3, "pwd": "/home/ana"},
        {"password": "${DB_PASSWORD}", "api_key": "{{ secrets.KEY }}", "columns": ["password", "email"]},
    ],
)
def test_an_approver_sees_what_is_no_credential(arguments):
    assert stored(arguments) == arguments


@pytest.mark.parametrize(
    "text",
    [
        "To reset your password: open Settings and choose Security.",
        "Choose a new password: https://shop.example/reset",
        "Your password is case-sensitive.",
        "The password is 8-character minimum, and the token is valid for 24h.",
        "def login(user: str, password: str, token: Optional[str] = None) -> Token:",
        'api_key = os.environ["SERVICE_KEY"]',
        "client = Client(api_key=api_key, token=self.token, password=get_password())",
        'password = input("Password: "); print("token:", token)',
        "if password == expected: secret = load(path)",
        "const token = await getToken();",
        "password: ${DB_PASSWORD}",
        '{"next_page_token": "CiAKGjBpNDd2", "has_password": true, "token": null, "max_tokens": 4096}',
        "task-abcdefghijklmnopqrstuvwxyz12 hf_hub_download npm_package_version sk-learn-style-estimator-api",
        "https://registry.example:443/@scope/name",
    ],
)
def test_prose_and_code_about_credentials_are_left_alone(text):
    assert mask_text(text) == text


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_stays_json(layers, indent):
    text = {"password": 123456, "a": "token=", "b": f'api_key="{S}"', "secrets": {"db": [S]}, "pwd": f'a"b\\{S}'}
    for _ in range(layers):
        text = json.dumps(text, indent=indent)
    masked = mask_text(text)
    for _ in range(layers):
        masked = json.loads(masked)
    assert (masked["password"], masked["a"], masked["secrets"]) == ("[masked]", "token=", {"db": ["[masked]"]})
    assert masked["pwd"] == "[masked]"
    assert S not in masked["b"]


def test_source_code_stays_source_code():
    source = f"def f(password='{S}', *, token: str = \"{S}\"):\n    return g(secret=b'{S}', pin=pin, auth=(u, p))\n"
    assert ast.dump(ast.parse(mask_text(source))) == ast.dump(ast.parse(source.replace(S, "[masked]")))


NAME_PARTS = "api key keys pass word phrase code wd secret token s credential creds auth cookie pin db seed old id x"


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(NAME_PARTS.split()), min_size=1, max_size=3),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(["", "_", "-"]),
    st.sampled_from(["", "Some words. " * 400]),
)
def test_the_quick_scan_misses_no_name_that_marks_a_credential(parts, case, separator, padding):
    name, secret = separator.join(map(case, parts)), "q7Xk29fLw0ZpV4tRb8Nc"
    for arguments in {name: secret, "more": padding}, {"text": f'{padding}{name} = "{secret}"'}:
        is_stored = secret.encode() in mask_encoded(*snapshot(arguments))[1]
        assert is_stored == (not secrecy_of(name)) or name.lower() == "key"
