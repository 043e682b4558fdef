"""What a new user gets wrong, and what they are told."""

import json

import pytest

import xybern as sdk
from tests.server.servers import free_port
from xybern import auto, config, logins


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("settings.json", config.saved_settings),
        ("credentials.json", logins.saved),
        ("cli-key.json", logins.saved_cli_key),
    ],
)
def test_saved_files_say_their_format_and_survive_an_editor(home, name, read):
    config.set_machine_mode(str(home), "enforce")
    logins.save(str(home), logins.Login("https://a.example", "xb_a"), logins.CliKey("xb_b", 1.0))
    before, fields = read(str(home)), json.loads((home / name).read_text())
    assert fields["version"] == 1
    (home / name).write_text(json.dumps(fields | {"version": "1"}), encoding="utf-8-sig")
    assert read(str(home)) == before
    (home / name).write_text('{"version": 2, "other": "fields"}')
    with pytest.raises(sdk.ConfigError, match="newer version"):
        read(str(home))


@pytest.mark.faulty
def test_an_outage_is_told_in_plain_words(capfd):
    url = f"http://127.0.0.1:{free_port()}"
    auto.connect(mode="enforce", base_url=url, api_key="xb_any")
    with pytest.raises(sdk.XybernUnavailable) as refusal:
        sdk.authorize("pay")
    assert refusal.value.reason == f"The server at {url} cannot be reached (Connection refused)"
    assert f"An action could not be decided: {refusal.value.reason}" in capfd.readouterr().err
