import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from obagent_console.accounts.passwords import FREE_GUESSES
from tests.collector.server.traffic import PROTOBUF
from tests.console.accounts.team import (
    CONSOLE_KEY,
    FORM,
    PASSWORD,
    Visitor,
    invite,
    keyed_server,
    member,
    new_key,
    ok,
    send,
)
from tests.support.postgresql import postgresql
from tests.support.server import Server
from tests.support.spans import Trace
from tests.support.waiting import wait_for


def change(server, sql, *parameters):
    with closing(sqlite3.connect(server.data_dir / "metadata.sqlite3", 60)) as database, database:
        database.execute(sql, parameters)


def signed_in(server, address, password=PASSWORD):
    visitor = Visitor(server)
    visitor.post("/login", email=address, password=password)
    return visitor


def actions_of(server, actor):
    entries = server.get_json(f"/api/audit?actor={actor}")["entries"]
    return [entry["action"] for entry in reversed(entries)]


def test_a_link_works_once_and_not_when_wrong_replaced_or_expired(server):
    def use(token, password=PASSWORD):
        return Visitor(server).post("/join", token=token, password=password).status

    address, replaced = invite(server, "viewer")
    token = ok(server.request("POST", f"/api/users/reset?name={address}"))["link"].split("=")[1]
    assert (use(replaced), use(token + "x"), use(""), use(token, "short")) == (410, 410, 410, 422)
    assert Visitor(server).request("GET", f"/join?token={token}").status == 200
    assert not Visitor(server, f"obagent_session={token}").is_in
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(use, [token] * 2)) == [303, 410]
    address, token = invite(server, "viewer")
    change(server, "UPDATE tokens SET expires_ns = 1 WHERE account = ?", address)
    assert use(token) == 410


def test_sessions_end_on_the_server(server):
    address, first = member(server, "editor")
    second = signed_in(server, f" {address.upper()} ", PASSWORD.replace("é", "e\u0301"))
    assert second.request("GET", "/scores").headers["Cache-Control"] == "no-store"
    second.post("/logout")
    assert (first.is_in, second.is_in) == (True, False)

    earlier = Visitor(server, first.cookie)
    assert "Change password" in first.request("GET", "/scores").data.decode()
    assert first.post("/password", current="wrong", password="another password").status == 401
    assert first.post("/password", current=PASSWORD, password="another password").status == 303
    assert (first.is_in, earlier.is_in) == (True, False)

    ok(server.request("DELETE", f"/api/users?name={address}"))
    assert not first.is_in and not signed_in(server, address, "another password").is_in
    assert actions_of(server, address)[:5] == [
        *("password set", "signed in", "signed in", "signed out", "sign-in refused")
    ]
    kept = (server.data_dir / "metadata.sqlite3").read_bytes()
    assert b"another password" not in kept and first.cookie.split("=")[1].encode() not in kept


def test_a_session_of_a_key_ends_with_signing_out_and_with_the_key(server):
    console, named = Visitor(server), Visitor(server)
    console.post("/login", key=CONSOLE_KEY)
    named.post("/login", key=new_key(server, "viewer", name="wall-screen"))
    assert console.is_in and named.is_in and named.request("GET", "/api/keys").status == 403
    console.post("/logout")
    ok(server.request("DELETE", "/api/keys?name=wall-screen"))
    assert not console.is_in and not named.is_in
    assert Visitor(server).post("/login", key=new_key(server, "sender")).status == 401


@pytest.mark.slow
def test_wrong_guesses_are_slowed_alike_whether_or_not_the_address_is_known(server):
    known, _ = member(server, "viewer")
    for address in (known, "nobody@example.com"):

        def guess(password, address=address):
            return Visitor(server).post("/login", email=address, password=password)

        with ThreadPoolExecutor(8) as pool:
            statuses = sorted(answer.status for answer in pool.map(guess, "abcdefgh"))
        assert statuses == [401] * FREE_GUESSES + [429] * (8 - FREE_GUESSES)
        change(server, "UPDATE guesses SET wrong = 50 WHERE wrong >= ?", FREE_GUESSES)
        assert 200 < int(guess(PASSWORD).headers["Retry-After"]) <= 300
    change(server, "UPDATE guesses SET last_ns = last_ns - 301000000000")
    assert signed_in(server, known).is_in


def test_annotations_carry_the_signed_in_author_and_a_new_role_holds_at_once(server):
    (trace := Trace()).root("rated.agent")
    server.send(trace.request())
    (first, one), (second, other) = (member(server, "editor", "rated") for _ in range(2))
    batch = {"annotations": [{"run_id": trace.id, "text": "Good", "author": "someone else"}]}
    [saved] = ok(one.request("POST", "/api/annotations", json=batch))["annotations"]

    def authors():
        found = server.get_json(f"/api/annotations?run_id={trace.id}")["annotations"]
        return [annotation["author"] for annotation in found]

    assert authors() == [first]
    path = f"/api/runs/{trace.id}/annotations/{saved['annotation_id']}"
    ok(other.request("PATCH", path, json={"text": "Bad", "author": first}))
    assert authors() == [second]
    ok(other.request("DELETE", path))
    assert actions_of(server, second)[-1] == "deleted"
    ok(server.request("PUT", "/api/users", json={"name": first, "role": "viewer"}))
    assert one.request("POST", "/api/annotations", json=batch).status == 403


def test_the_audit_log_has_exports_and_deletions_but_not_whose_data_went(server):
    key = new_key(server, "admin", name="janitor")
    assert server.request("GET", "/api/export?project=none", key=key).status == 200
    assert server.request("POST", "/api/delete", key=key, json={}).status == 422
    ok(server.request("POST", "/api/delete", key=key, json={"user_id": "private-7"}))
    new_key(server, "viewer", key=key)
    assert actions_of(server, "janitor") == ["exported", "deleted", "key created"]
    assert b"private-7" not in server.request("GET", "/api/audit").data


@pytest.mark.slow
def test_a_server_with_no_key_is_open_until_its_first_admin_has_joined():
    with Server() as server:
        viewer = {"name": "viewer@example.com", "role": "viewer"}
        assert server.request("POST", "/api/users", json=viewer).status == 409
        done = server.obagent("users", "invite", "admin@example.com", "--role", "admin")
        key, admin = new_key(server, "viewer"), Visitor(server)
        assert Visitor(server).is_in and server.request("GET", "/api/keys", key=key).status == 403
        admin.post("/join", token=done.stdout.strip().split("=")[1], password=PASSWORD)
        assert admin.is_in and not Visitor(server).is_in
        ok(admin.request("POST", "/api/users", json={"name": "next@example.com", "role": "admin"}))
        assert admin.request("DELETE", "/api/users?name=admin@example.com").status == 409
        server.stop()
        server.start()
        assert admin.is_in and not Visitor(server).is_in


@pytest.mark.slow
def test_a_backup_brings_accounts_only_when_asked_and_only_where_there_are_none(server):
    (address, visitor), (_, token) = member(server, "admin"), invite(server, "admin")
    key = new_key(server, "admin")
    ok(server.request("PUT", "/api/retention", json={"project": "backed-up", "days": 1}))
    lines = server.request("GET", "/api/export").data.splitlines(keepends=True)
    backup = b"".join(line for line in lines if b"obagentMetadata" in line)
    assert b'"table":"tokens"' not in backup and key.encode() not in backup
    with keyed_server() as new:

        def restore(query=""):
            return ok(new.request("POST", f"/api/import{query}", body=backup))

        assert restore()["metadata_rows_left_out"] > 3
        assert new.get_json("/api/retention")["projects"] == new.get_json("/api/keys")["keys"] == []
        new_key(new, "viewer", name="first")
        restore("?trusted=true")
        assert new.request("GET", "/api/keys", key=key).status == 401
        forged = lines[0].replace(b'"table":"accounts"', b'"table":"tokens"')
        assert new.request("POST", "/api/import?trusted=true", body=forged).status == 400
        ok(new.request("DELETE", "/api/keys?name=first"))
        assert restore("?trusted=true")["metadata_rows_left_out"] == 0
        assert new.request("GET", "/api/keys", key=key).status == 200
        assert signed_in(new, address).is_in and not Visitor(new, visitor.cookie).is_in
        assert Visitor(new).post("/join", token=token, password=PASSWORD).status == 410


@pytest.mark.slow
def test_two_consoles_on_one_postgresql_agree():
    with postgresql() as new_database:
        flags = ("--metadata", new_database())
        other_key = {"OBAGENT_CONSOLE_KEY": f"{CONSOLE_KEY},only-the-second-has-this"}
        with keyed_server(*flags) as first, keyed_server(*flags, env=other_key) as second:
            address, token = invite(first, "editor")
            there = Visitor(second)
            assert there.post("/join", token=token, password=PASSWORD).status == 303
            assert Visitor(first).post("/join", token=token, password=PASSWORD).status == 410
            here = Visitor(first, there.cookie)
            assert here.is_in and here.post("/logout").status == 303 and not there.is_in

            there.post("/login", key="only-the-second-has-this")
            assert there.is_in and not Visitor(first, there.cookie).is_in

            for guess in range(FREE_GUESSES):
                signed_in((first, second)[guess % 2], address, "wrong")
            assert actions_of(first, address).count("sign-in refused") == FREE_GUESSES
            assert actions_of(first, address) == actions_of(second, address)

            key = new_key(first, "sender", "shop", name="web")
            send(second, key, Trace().request())
            ok(first.request("DELETE", "/api/keys?name=web"))
            sending = {"key": key, "headers": PROTOBUF}
            wait_for(lambda: second.request("POST", "/v1/traces", **sending).status == 401)
            ok(second.request("DELETE", f"/api/users?name={address}"))
            assert first.get_json("/api/users") == {"users": []}


def test_two_consoles_on_one_host_keep_their_cookies_apart(server):
    def cookie_name(port):
        headers = FORM | {"Host": f"localhost:{port}"}
        answer = server.request(
            "POST", "/login", key="", headers=headers, body=f"key={CONSOLE_KEY}"
        )
        return answer.headers["Set-Cookie"].partition("=")[0]

    assert cookie_name(8931) == cookie_name(8931) != cookie_name(8932)
