"""Who may ask the page's server, and what."""

import fcntl
import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest
from schedlog.web.replies import MAX_REPLY_BYTES
from support.browser import serving, ui_command
from support.busy_cluster import BusyCluster
from support.cli import run_cli

TOKEN = "a-token-of-our-own"


def fetch(link, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(link).port, timeout=60)
    connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def test_it_listens_on_loopback_and_checks_the_host(demo):
    assert demo.startswith("http://127.0.0.1:")
    hosts = {"localhost:9000": 200, "[::1]": 200, "example.org": 403, "localhost.example.org": 403, "[": 403, "": 403}
    for path in ("/", "/api/span"):
        assert {host: fetch(demo, path, Host=host).status for host in hosts} == hosts


def test_another_site_may_only_link_to_it(demo):
    assert fetch(demo, "/api/span", Sec_Fetch_Site="cross-site").status == 403
    page = fetch(demo, "/?view=nodes", Sec_Fetch_Site="cross-site")
    assert page.status == 200 and "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_it_only_reads_and_takes_no_sql(demo):
    assert fetch(demo, "/api/events", "POST").status == 405
    for path in ("/api/sql?query=SELECT+1", "/api/_forget", "/openapi.json", "/../routes.py"):
        assert fetch(demo, path).status == 404, path
    query = urlencode({"search": "' OR true --", "state": "all"})
    assert json.loads(fetch(demo, f"/api/applications?{query}").body)["total"] == 0


def test_a_reader_who_leaves_before_a_file_is_sent_causes_no_traceback(demo_log):
    with ui_command(demo_log) as link:  # It checks what the command printed.
        assert fetch(link, "/").status == 200
        for path in ("/chart.js", "/main.js", "/api/queues") * 5:
            with socket.create_connection(("127.0.0.1", urlsplit(link).port)) as reader:
                reader.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n".encode())
        assert fetch(link, "/api/queues").status == 200


def test_with_a_token_nothing_is_served_without_it(demo_log):
    with ui_command(demo_log, env={"SCHEDLOG_UI_TOKEN": TOKEN}) as link:
        assert link.endswith(f"/?token={TOKEN}")
        for path in ("/", "/main.js", "/api/span", "/?token=wrong", "/?token=%C3%A9", "/?token="):
            assert fetch(link, path).status == 401, path
        entry = fetch(link, f"/?token={TOKEN}&view=nodes")
        assert (entry.status, entry.headers["Location"]) == (303, "./?view=nodes")
        cookie, _, attributes = entry.headers["Set-Cookie"].partition(";")
        assert "HttpOnly" in attributes
        assert fetch(link, "/api/span", Cookie=cookie, Host="scheduler.example.org").status == 200
        assert fetch(link, "/api/span", Authorization=f"Bearer {TOKEN}").status == 200


def test_another_address_gets_a_token_of_its_own(demo_log):
    with ui_command(demo_log, "--host", "0.0.0.0") as link:
        token = link.partition("?token=")[2]
        assert len(token) >= 32 and fetch(link, "/api/span").status == 401
        assert fetch(link, "/api/span", Authorization=f"Bearer {token}").status == 200


def test_a_list_of_long_names_is_cut_to_fit_and_goes_on(tmp_path):
    names = [f"{number:04}{'x' * 1000}" for number in range(1_000)]
    lines = [json.dumps({"type": "NodeAdded", "node": name, "resources": {"vcore": 1}}) for name in names]
    (tmp_path / "lines.jsonl").write_text("\n".join(lines))
    run_cli("run", tmp_path / "lines.jsonl", "--log", tmp_path / "log", expect=0)
    listed = []
    with serving(tmp_path / "log") as link:
        while len(listed) < len(names):
            body = fetch(link, f"/api/nodes?offset={len(listed)}").body
            assert len(body) <= MAX_REPLY_BYTES
            listed += [name for name, *_ in json.loads(body)["rows"]]
    assert listed == names


def test_ctrl_c_does_not_wait_for_work_under_way(tmp_path):
    cache, log = tmp_path / "cache", BusyCluster(1).play(tmp_path / "log", 5)
    with ExitStack() as held, ui_command(log, env={"XDG_CACHE_HOME": str(cache)}) as link:
        assert fetch(link, "/api/queues").status == 200
        (lock,) = cache.rglob("loading.lock")
        fcntl.flock(held.enter_context(lock.open()), fcntl.LOCK_EX)  # As another command's long load would.
        connection = held.enter_context(closing(HTTPConnection("127.0.0.1", urlsplit(link).port)))
        connection.request("GET", "/api/audit")
        assert fetch(link, "/api/span").status == 200


def test_it_refuses_to_start_with_a_clear_reason(demo_log, tmp_path, monkeypatch):
    assert "no log" in run_cli("ui", tmp_path / "missing", "--port", 0, expect=2).stderr.lower()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in run_cli("ui", demo_log, "--port", taken.getsockname()[1], expect=2).stderr
    monkeypatch.setenv("SCHEDLOG_UI_TOKEN", "short")
    assert "16 to 200 letters" in run_cli("ui", demo_log, "--port", 0, expect=2).stderr


@pytest.mark.parametrize("path", ["event?seq=0", "event?seq=207", "events?offset=100001", "moment?at=%00", "why?name="])
def test_bad_questions_get_a_message(demo, path):
    response = fetch(demo, f"/api/{path}")
    assert response.status == 400 and json.loads(response.body)["error"]
