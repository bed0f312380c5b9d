import io
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from estratos.core import limits
from estratos.dashboard import guessing
from hierarchy.setup import setup_link_code
from tests.browser import serious_violations, signed_in_client
from tests.cast import PASSWORD, person

pytestmark = pytest.mark.django_db


def sign_in(username="maya", password=PASSWORD, **fields):
    return Client().post("/login", {"username": username, "password": password, **fields})


def test_a_stranger_is_sent_to_sign_in(client):
    assert client.get("/").url == "/login?next=/"


def test_signing_in_leads_only_to_our_own_pages():
    person("maya")
    assert sign_in(next="/tokens").url == "/tokens"
    assert {sign_in(next=to).url for to in ("https://example.com/", "//example.com", "/\\example.com")} == {"/"}


def test_five_wrong_passwords_in_any_letter_case_lock_that_name_alone():
    person("maya"), person("tom")
    statuses = [sign_in(name, "wrong").status_code for name in ("maya", "Maya", "MAYA", "mAya", "maYa")]
    assert statuses == [401, 401, 401, 401, 429]
    assert sign_in("maya").status_code == 429
    assert sign_in("tom").status_code == 302


def guess(username, address, password="wrong", browser=None):
    return (browser or Client()).post("/login", {"username": username, "password": password}, REMOTE_ADDR=address)


def test_guesses_from_many_addresses_hold_back_new_browsers_for_a_while_and_never_the_persons_own():
    person("maya"), person("tom")
    own, toms = Client(), Client()
    for name, browser in (("maya", own), ("tom", toms)):
        guess(name, "127.0.0.1", PASSWORD, browser)
        browser.post("/logout")
    assert {guess("Maya", f"127.0.1.{n}").status_code for n in range(guessing.FAILURES_FOR_A_NAME)} == {401}
    statuses = [guess("maya", "127.0.2.1", PASSWORD, browser).status_code for browser in (None, toms, own)]
    assert (statuses, sign_in("tom").status_code) == ([429, 429, 302], 302)
    with time_machine.travel(timezone.now() + timedelta(minutes=14)):
        assert guess("maya", "127.0.1.1").status_code == 429
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert sign_in("maya").status_code == 302


def test_one_address_cannot_try_a_password_on_name_after_name(monkeypatch):
    monkeypatch.setattr(guessing, "FAILURES_FROM_AN_ADDRESS", 3)
    assert [guess(name, "127.0.1.1").status_code for name in "abcd"] == [401, 401, 401, 429]
    assert guess("d", "127.0.1.2").status_code == 401


def test_a_name_that_cannot_be_stored_is_refused_plainly():
    assert sign_in("ma\x00ya").status_code == 400


def test_a_form_without_its_csrf_token_is_refused_and_its_text_shown():
    response = Client(enforce_csrf_checks=True).post("/login", {"content": "An hour's work"})
    assert response.status_code == 403
    assert b'data-code="csrf_failed"' in response.content
    assert b"An hour&#x27;s work" in response.content


def test_pages_allow_no_inline_script_and_are_not_stored():
    person("maya")
    response = signed_in_client("maya").get("/")
    assert "default-src 'none'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "no-store" in response["Cache-Control"]


def test_the_set_up_link_makes_one_admin_and_then_stops_working(browse):
    page, link = browse(), f"/setup/{setup_link_code()}"
    page.goto(link)
    assert serious_violations(page) == []
    page.get_by_label("Username").fill("maya")
    page.get_by_label("Password").fill("password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_attribute("data-code", "weak_password")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.goto(link).status == 404


def test_a_form_that_is_too_large_is_refused_unread_and_strangers_may_send_less(db):
    def sent(client, size):
        headers = {"CONTENT_LENGTH": str(size), "wsgi.input": io.BytesIO()}
        return client.generic("POST", "/logout", b"x", "multipart/form-data; boundary=b", **headers).status_code

    person("maya")
    assert sent(Client(), limits.REQUEST_BYTES + 1) == 413
    assert sent(signed_in_client("maya"), limits.IMPORT_UPLOAD_BYTES + 1) == 413
    assert sent(signed_in_client("maya"), limits.REQUEST_BYTES + 1) == 302
