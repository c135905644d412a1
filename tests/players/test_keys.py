"""Credentials go only to the server that they are for."""

import pytest

from collabtrain import UsageError, load_player
from collabtrain.cli import main
from collabtrain.engine.keys import key_for
from tests.players.test_endpoint import error, serving

SETTINGS = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ADMIN_KEY": "secret-admin",
    "OPENAI_ORG_ID": "secret-org",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: secret-header\nUser-Agent: secret-agent",
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    with serving() as server:
        server.url = server.name.partition("@")[2]
        yield server


@pytest.mark.parametrize("own_key", [None, "mine"])
def test_another_host_gets_its_own_key_or_none(server, monkeypatch, own_key):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", SETTINGS["OPENAI_CUSTOM_HEADERS"] + "\nAuthorization: secret-login")
    monkeypatch.setenv("OPENAI_API_KEY_127_0_0_1", own_key or "")
    load_player(server.name)
    assert [headers.get("authorization") for headers in server.headers] == [own_key and "Bearer mine"]
    assert "secret" not in str(server.headers)


def test_nor_do_judges_and_referees_get_the_general_key(server, tmp_path):
    flags = ["--judge", server.name, "--referee", server.name, "--episodes", "1", "--output_dir", str(tmp_path)]
    main(["eval", "scripted:expert", "--game", "craft", *flags])
    assert len(server.headers) >= 2 and "secret" not in str(server.headers)


def test_the_clients_own_server_gets_its_settings(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/")
    load_player(server.name)
    sent = [server.headers[0][name] for name in ("authorization", "openai-organization", "openai-project", "x-gateway")]
    assert sent == ["Bearer secret-key", "secret-org", "secret-project", "secret-header"]


def test_a_401_names_the_hosts_variable(server):
    server.trouble = lambda request: error(401, "No key")
    with pytest.raises(UsageError, match=r"Set OPENAI_API_KEY_127_0_0_1\."):
        load_player(server.name)


def test_a_redirect_is_followed_only_within_its_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.trouble = lambda request: "/v2/chat/completions" if len(server.requests) == 1 else None
    load_player(server.name)
    assert [request["key"] for request in server.requests] == ["Bearer secret-key"] * 2
    with serving() as other:
        server.trouble = lambda request: f"http://127.0.0.1:{other.server_port}/v1/chat/completions"
        with pytest.raises(UsageError, match=f"redirects to another server.*{other.server_port}"):
            load_player(server.name)
        assert not other.requests


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://api.openai.com/v1", "general"),
        ("https://EU.api.openai.com:443/v1", "general"),
        ("https://gateway.test/v1", "general"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.two.test/v1", ""),
        ("http://gateway.test/v1", ""),
        ("https://gateway.test:8443/v1", ""),
        ("http://localhost:8000/v1", ""),
        ("http://one.test:8001/v1", "port"),
        ("http://one.test:8002/v1", "host"),
    ],
)
def test_which_key_a_url_has(monkeypatch, url, secret):
    """Only the variables are read: nothing is sent."""
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    for name, key in {"": "general", "_ONE_TEST": "host", "_ONE_TEST_8001": "port"}.items():
        monkeypatch.setenv(f"OPENAI_API_KEY{name}", key)
    assert key_for(url).secret == secret
