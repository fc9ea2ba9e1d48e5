"""Signing in against a real OpenID provider, behind a proxy that ends TLS under a path prefix."""

import base64
import hashlib
import threading
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import flask
import oidc_provider_mock
import pytest
import requests
from playwright.sync_api import expect
from werkzeug.serving import make_server

from obagent_collector.settings import CannotStart, Settings
from tests.collector.server.tls_proxy import tls_proxy
from tests.console.accounts.team import CONSOLE_KEY, PASSWORD, keyed_server, member, ok, unique
from tests.console.accounts.test_people import change
from tests.support.browser import browser, opened_page, serious_findings  # noqa: F401
from tests.support.spans import Trace

pytestmark = pytest.mark.slow
PREFIX = "/tools/obagent"


@pytest.fixture(scope="module")
def provider():
    """`verified` has the challenges whose verifiers came, which the provider does not check."""
    state = SimpleNamespace(verified=set(), late=False)
    sound = oidc_provider_mock.app(require_nonce=True)
    late = oidc_provider_mock.app(access_token_max_age=timedelta(hours=-1))

    @sound.before_request
    def note_verifier():
        if verifier := flask.request.form.get("code_verifier"):
            challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
            state.verified.add(challenge.decode().rstrip("="))

    def either(environ, start_response):
        return (late if state.late else sound)(environ, start_response)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        listening = make_server("127.0.0.1", 0, either, threaded=True)
        state.url = f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield state
        listening.shutdown()


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    with tls_proxy(tmp_path_factory.mktemp("tls"), PREFIX, "127.0.0.1") as proxy:
        flags = ["--public-url", proxy.url, "--oidc-issuer", provider.url]
        flags += ["--oidc-client-id", "obagent", "--oidc-domains", "Example.com, example.org"]
        env = {"OBAGENT_OIDC_CLIENT_SECRET": "secret", "AUTHLIB_INSECURE_TRANSPORT": ""}
        with keyed_server(*flags, env=env) as server:
            proxy.upstream = urlsplit(server.url).netloc
            yield SimpleNamespace(url=proxy.url, certificate=str(proxy.certificate), server=server)


def person(provider, email, verified=True):
    claims = {"email": email, "email_verified": verified}
    requests.put(f"{provider.url}/users/{(subject := unique('sub'))}", json=claims, timeout=60)
    return subject


class Visit:
    """Goes to the provider, and stops before the way back."""

    def __init__(self, site, subject):
        self._site, self.session = site, requests.Session()
        self.there = self.get(f"{site.url}/login/oidc?next=/modules").headers["Location"]
        chosen = requests.post(self.there, {"sub": subject}, allow_redirects=False, timeout=60)
        self.way_back = chosen.headers["Location"]

    def get(self, url):
        return self.session.get(url, verify=self._site.certificate, allow_redirects=False)

    def finish(self, way_back=None):
        status = self.get(way_back or self.way_back).status_code
        assert (self.get(f"{self._site.url}/api/runs").status_code == 200) == (status == 303)
        return status


def test_a_newcomer_signs_in_with_pkce_and_has_no_project_yet(provider, site):
    visit = Visit(site, person(provider, "New@example.com"))
    asked = parse_qs(urlsplit(visit.there).query)
    back = visit.get(visit.way_back)
    assert back.headers["Location"] == f"{PREFIX}/modules", back.text
    assert all(one.secure and one.path == PREFIX for one in visit.session.cookies)
    assert asked["code_challenge_method"] == ["S256"]
    assert asked["code_challenge"][0] in provider.verified
    [joined] = [x for x in site.server.get_json("/api/users")["users"] if "new@" in x["name"]]
    assert (joined["name"], joined["role"], joined["projects"]) == ("new@example.com", "viewer", [])
    home = visit.get(f"{site.url}/").text
    assert "You have no project yet" in home
    assert "Sign out" in home and "Change password" not in home


@pytest.mark.parametrize(
    ("email", "verified"),
    [
        ("unverified@example.com", False),
        ("unstated@example.com", None),
        ("a@other.example", True),
        ("a@example.com.other.example", True),
        ("a@sub.example.com", True),
        ("a@example.com@other.example", True),
        ("\u212aim@example.com", True),
    ],
)
def test_only_verified_addresses_of_allowed_domains_get_in(provider, site, email, verified):
    assert Visit(site, person(provider, email, verified)).finish() == 403


def test_a_wrong_reused_or_expired_code_signs_nobody_in(provider, site):
    subject = person(provider, "codes@example.com")

    def with_code_of(visit, other):
        codes = (parse_qs(urlsplit(one.way_back).query)["code"][0] for one in (visit, other))
        return visit.way_back.replace(*codes)

    used, wrong, unasked, stolen, victim, reusing = (Visit(site, subject) for _ in range(6))
    assert wrong.finish(wrong.way_back.replace("code=", "code=x")) == 401
    assert unasked.finish(victim.way_back) == 401
    assert stolen.finish(with_code_of(stolen, victim)) == 401
    before = used.session.cookies.copy()
    assert used.finish() == 303
    used.session.cookies = before
    assert used.finish() == reusing.finish(with_code_of(reusing, used)) == 401

    slow = Visit(site, subject)
    change(site.server, "UPDATE tokens SET expires_ns = 1 WHERE purpose = 'provider'")
    assert slow.finish() == 401
    provider.late = True
    try:
        assert Visit(site, person(provider, "late@example.com")).finish() == 401
    finally:
        provider.late = False


def test_an_address_stays_with_its_first_owner_and_removal_lasts(provider, site):
    address, by_password = member(site.server, "editor", "shop")
    owner = person(provider, address)
    assert Visit(site, owner).finish() == 303 and not by_password.is_in
    assert Visit(site, person(provider, address)).finish() == 403
    assert site.server.request("POST", f"/api/users/reset?name={address}").status == 409
    ok(site.server.request("DELETE", f"/api/users?name={address}"))
    assert Visit(site, owner).finish() == 403


def test_half_a_configuration_is_refused_at_start():
    with pytest.raises(CannotStart, match="--oidc-domains and OBAGENT_CONSOLE_KEY"):
        Settings(port=0, oidc_issuer="https://example.com", oidc_client_id="obagent")


def test_in_a_browser_from_the_console_key_to_a_team(provider, site, browser):  # noqa: F811
    (trace := Trace()).root("shop.support", objective="A private question")
    site.server.send(trace.request())

    def invite(tab, address):
        tab.get_by_role("button", name="Invite").click()
        form = tab.locator("#invite")
        form.get_by_label("Email").fill(address)
        form.get_by_label("editor").check()
        form.get_by_label("Projects, one").fill("shop\n")
        form.get_by_role("button", name="Create link").click()
        expect(tab.locator("#secret code")).to_contain_text(f"{site.url}/join?token=")
        link = tab.locator("#secret code").inner_text()
        tab.keyboard.press("Escape")
        expect(tab.get_by_role("row", name=address).first).to_contain_text("Invited")
        return link

    def sign_out(tab):
        tab.get_by_role("button", name="Preferences").click()
        tab.get_by_role("button", name="Sign out").click()
        # A run's page may notice first that the session has ended, and then adds `?next=`.
        tab.wait_for_url(lambda url: urlsplit(url).path == f"{PREFIX}/login")

    with opened_page(browser, ignore_https_errors=True) as tab:
        tab.goto(f"{site.url}/settings")
        assert serious_findings(tab) == []
        tab.get_by_text("I have a key").click()
        tab.get_by_label("Console key").fill(CONSOLE_KEY)
        tab.get_by_role("button", name="Use the key").click()
        link = invite(tab, "linked@example.com")
        invite(tab, "provided@example.org")
        assert serious_findings(tab) == []
        sign_out(tab)

        tab.goto(link)
        tab.get_by_label("Choose a password").fill(PASSWORD)
        tab.get_by_role("button", name="Save and sign in").click()
        expect(tab.get_by_text("A private question").first).to_be_visible()
        sign_out(tab)
        tab.go_back()
        expect(tab.get_by_label("Email")).to_be_visible()
        assert "A private question" not in tab.content()
        assert tab.goto(link).status == 410

        tab.goto(f"{site.url}/runs/{trace.id}")
        tab.get_by_role("link", name="single sign-on").click()
        tab.get_by_placeholder("sub").fill(person(provider, "provided@example.org"))
        with tab.expect_request("**/callback?*") as way_back:
            tab.get_by_placeholder("sub").press("Enter")
        tab.wait_for_url(f"{site.url}/runs/{trace.id}")
        tab.get_by_role("button", name="Annotate").first.click(force=True)
        expect(tab.locator("dialog[open] [name=author]")).to_have_value("provided@example.org")
        tab.keyboard.press("Escape")
        sign_out(tab)
        assert tab.goto(way_back.value.url).status == 401
