"""Signing in by OpenID Connect."""

import html
import re
import uuid

import pytest
from joserfc.jwk import RSAKey

from tests.server.fixtures import POSTGRES
from tests.server.provider import CLIENT_ID, CLIENT_SECRET, Provider
from tests.server.servers import PASSWORD, Browser, Server, Team, running
from tests.support import xybern
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict
from xybern.server.oidc import OidcClient

pytestmark = pytest.mark.slow

TENANT = "0a1b2c3d-1111-4222-8333-444455556666"


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
        provider.shutdown()


def options(issuer):
    return ["--oidc-issuer", issuer, "--oidc-client-id", CLIENT_ID, "--oidc-client-secret", CLIENT_SECRET]


@pytest.fixture(scope="module", params=["sqlite", POSTGRES])
def served(request, provider, tmp_path_factory):
    db = request.getfixturevalue("cluster").database() if request.param == "postgres" else None
    with running(Server(tmp_path_factory.mktemp("server"), db, options(provider.issuer))) as started:
        yield started


@pytest.fixture
def team(served):
    return Team(served)


@pytest.fixture
def email(team, provider):
    """Of an approver whom an admin has added, and whom the provider is about to vouch for."""
    email = f"ana-{uuid.uuid4().hex[:8]}@corp.example"
    team.admin_api.add_person(email, "approver")
    provider.reset()
    provider.claims = {"sub": uuid.uuid4().hex, "email": email.upper(), "email_verified": True}
    return email


def link(browser, path="/"):
    return html.unescape(re.search(r'href="(/sign-in/oidc[^"]*)"', browser.get(path).text)[1])


def callback(browser):
    """Where the provider sends this browser back to."""
    at_provider = browser.get(link(browser), follow_redirects=False).headers["location"]
    return browser.get(at_provider, follow_redirects=False).headers["location"]


def signs_in(team):
    browser = Browser(team.url)
    status = browser.get(link(browser)).status_code
    assert (status, is_signed_in(browser)) in ((200, True), (403, False))
    return status == 200


def is_signed_in(browser):
    return browser.get("/").url.path == "/"


def test_it_leads_on_to_the_page_that_was_asked_for(team, email):
    browser = Browser(team.url)
    page = browser.get(link(browser, "/activity?agent=a+b&verdict=block"))
    assert page.url == f"{team.url}/activity?agent=a+b&verdict=block"
    assert email in page.text
    assert browser.get("/settings").status_code == 403
    assert browser.get("/sign-in/oidc", params={"next": "//elsewhere.test/"}).url == f"{team.url}/"


@pytest.mark.browser
def test_a_browser_is_let_through_to_the_provider_and_back(team, email, chromium):
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(f"{team.url}/inbox")
        page.get_by_role("link", name="Use single sign-on").click()
        page.wait_for_url(f"{team.url}/inbox")
        assert email in page.content()


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "stranger@corp.example"},
        {"email_verified": False},
        {"email_verified": "false"},
        {"email_verified": None},
        {"email_verified": None, "xms_edov": False},
        {"email_verified": False, "xms_edov": True},
        {"iss": "https://other.test"},
        {"aud": "another-client"},
        {"aud": "another-client", "azp": CLIENT_ID},
        {"nonce": "replayed"},
        {"nonce": None},
        {"nonce": None, "nonce_supported": False},
        {"exp": 1},
        {"sub": None},
    ],
    ids=str,
)
def test_a_token_that_does_not_prove_it_is_refused(team, provider, email, claims):
    good = provider.claims
    provider.claims = good | claims
    assert not signs_in(team)
    provider.claims = good
    assert signs_in(team)


def test_a_forged_token_is_refused(team, provider, email):
    provider.key = RSAKey.generate_key()
    assert not signs_in(team)


def test_the_address_may_come_from_userinfo_of_the_same_subject(team, provider, email):
    provider.claims = {"sub": provider.claims["sub"]}
    provider.userinfo = {"email": email, "email_verified": True, "sub": "another"}
    assert not signs_in(team)
    del provider.userinfo["sub"]
    assert signs_in(team)


def test_entra_id_signs_in_a_member_by_name_and_a_guest_only_by_a_verified_address(tmp_path):
    with (
        Provider(f"/{TENANT}/v2.0") as entra,
        running(Server(tmp_path / "server", options=options(entra.issuer))) as started,
    ):
        team, ana, guest = Team(started), "ana@corp.example", "bo@partner.example"
        for email in ana, guest:
            team.admin_api.add_person(email, "approver")

        def is_let_in(**claims):
            entra.claims = {"sub": uuid.uuid4().hex, "tid": TENANT} | claims
            return signs_in(team)

        assert not is_let_in(email=ana, preferred_username="cy@corp.example")
        assert not is_let_in(email=ana, preferred_username=ana, idp="live.com")
        assert not is_let_in(email=ana, preferred_username=ana, tid=str(uuid.uuid4()))
        assert not is_let_in(email=guest, xms_edov=False, idp="live.com")
        assert is_let_in(preferred_username=ana)
        assert is_let_in(email=guest, xms_edov=True, idp="live.com")
        entra.shutdown()


@pytest.mark.parametrize(
    ("issuer", "tenant"),
    [
        (f"https://login.microsoftonline.com/{TENANT}/v2.0", TENANT),
        ("https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0", None),
        ("https://login.microsoftonline.com/common/v2.0", None),
        (f"https://{TENANT}.ciamlogin.com/{TENANT}/v2.0", None),
        (f"https://shop.b2clogin.com/{TENANT}/v2.0/", None),
        ("https://id.corp.example/realms/staff", None),
    ],
)
def test_a_sign_in_name_is_believed_only_from_an_organisations_own_tenant(issuer, tenant):
    assert OidcClient(issuer, CLIENT_ID, None).entra_tenant == tenant


def test_an_account_is_bound_to_its_first_subject(team, provider, email):
    first = provider.claims
    assert signs_in(team)
    provider.claims = first | {"sub": "whoever-has-the-address-now"}
    assert not signs_in(team)
    provider.claims = first | {"email": "renamed@corp.example"}
    assert signs_in(team)
    team.admin_api.remove_person(email)
    assert not signs_in(team)


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(team, email):
    own, other = Browser(team.url), Browser(team.url)
    back, others = callback(own), callback(other)
    assert other.get(back).status_code == 403
    stolen = re.sub(r"code=\w+", re.search(r"code=\w+", callback(own))[0], others)
    assert (other.get(stolen).status_code, is_signed_in(other)) == (403, False)
    assert "access_denied" in own.get(re.sub(r"code=\w+", "error=access_denied", back)).text
    assert [own.get(back).status_code for _ in range(2)] == [200, 403]


def test_passwords_and_identities_open_only_their_own_accounts(team, provider, email):
    browser, invitation = Browser(team.url), team.admin_api.invite("admin")
    for password in ("", PASSWORD):
        assert browser.submit("/sign-in", name=email, password=password).status_code == 401
        assert browser.submit(invitation, name=email, password=password).status_code == 400
    squatter = team.person("agent", f"boss-{email}")
    with pytest.raises(Conflict, match="password"):
        team.admin_api.add_person(squatter.name, "admin")
    provider.claims["email"] = squatter.name
    assert not signs_in(team)


def test_an_admin_adds_people_on_the_page_or_by_command(team):
    team.person().submit("/settings/people/add", page="/settings", name="Bo@Corp.example", role="agent")
    xybern("people", "add", "cy@corp.example", "--role", "admin", env=team.env(team.admin_key))
    assert {("bo@corp.example", "agent"), ("cy@corp.example", "admin")} < {
        (m.name, m.role) for m in team.admin_api.people()
    }
    with pytest.raises(ConfigError, match="e-mail"):
        team.admin_api.add_person("\N{KELVIN SIGN}im@corp.example", "agent")


def test_a_provider_that_names_another_issuer_is_not_used(provider, tmp_path):
    with running(Server(tmp_path / "server", options=options(provider.issuer + "/"))) as started:
        team = Team(started)
        assert not signs_in(team)
        assert "issuer" in team.server.output
        assert is_signed_in(team.person())


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"XYBERN_OIDC_ISSUER": "https://id.test"}, "--oidc-client-id"),
        ({"XYBERN_OIDC_ISSUER": "http://id.test", "XYBERN_OIDC_CLIENT_ID": "x"}, "HTTPS"),
        ({"XYBERN_NOTIFY_INTERNAL": "everything"}, "--notify-internal"),
    ],
)
def test_bad_settings_stop_the_server(variables, named):
    done = xybern("serve", "--port", "0", env=variables, check=False)
    assert (done.returncode, named in done.stderr) == (2, True)
