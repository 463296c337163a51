import pytest
import urllib3

from heatcast.demo.broker import free_port
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support import eventually
from support.browser import expect
from support.fleet import NOW_S, deliver, forecast, heatcast
from support.page import tls_proxy

TOKEN = "0123456789=abc,def=="


@pytest.fixture
def fleet_db(tmp_path):
    deliver(db := str(tmp_path / "fleet.db"), forecast("a"))
    return db


def test_another_address_needs_a_token(tmp_path):
    serve = ["serve", "--db", tmp_path / "absent.db", "--host", "0.0.0.0"]
    assert "needs --token-file" in heatcast(*serve, exit_code=1)
    for token, rule in (("\n", "at least 16 characters"), (f"{TOKEN}\n{TOKEN}", "one line")):
        (tmp_path / "token").write_text(token)
        assert rule in heatcast(*serve, "--token-file", tmp_path / "token", exit_code=1)


def test_with_a_token_everything_but_the_style_needs_it(fleet_db):
    app = create_app(PageSettings(fleet_db, token=TOKEN), lambda: NOW_S)
    client = app.test_client()
    rules = [rule.rule for rule in app.url_map.iter_rules() if rule.endpoint != "static"]
    assert "/report.xlsx" in rules
    for path in (rule.replace("<path:pump_id>", "a") + "?name=T1&id=a" for rule in rules):
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("me", "żle")).status_code == 401
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
        assert client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/static/style.css").status_code == 200


def test_without_a_token_only_loopback_names_are_answered(fleet_db):
    client = create_app(PageSettings(fleet_db), lambda: NOW_S).test_client()
    hosts = ("127.0.0.1:8080", "localhost", "[::1]:8080", "rebound.invalid:8080")
    assert [client.get("/", headers={"Host": h}).status_code for h in hosts] == [200, 200, 200, 403]


def test_the_token_behind_a_tls_proxy(fleet_db, tmp_path, spawn, browser):
    token, port = f"{TOKEN}ż", free_port()
    (tmp_path / "token").write_text(f"{token}\n")
    _, log = spawn("serve", "--db", fleet_db, "--port", port, "--token-file", tmp_path / "token")
    eventually(lambda: "serving" in log())
    with tls_proxy(tmp_path, port) as (url, certificate):
        with urllib3.PoolManager(ca_certs=str(certificate)) as program:
            for given, status in ((token, 200), (TOKEN, 401), ("", 401)):
                headers = {"Authorization": f"Bearer {given}".encode(), "Host": "grid.example"}
                assert program.request("GET", f"{url}/api/report", headers=headers).status == status

        login = {"username": "me", "password": token}
        with browser.new_context(ignore_https_errors=True, http_credentials=login) as context:
            page = context.new_page()
            page.goto(url)
            page.locator("#feeders").get_by_role("link", name="T1").click()
            expect(page).to_have_url(f"{url}/feeder?name=T1")
            expect(page.get_by_role("heading", level=1)).to_contain_text("Feeder T1")

        login["password"] = "wrong"
        with browser.new_context(ignore_https_errors=True, http_credentials=login) as context:
            page = context.new_page()
            assert page.goto(url).status == 401
            expect(page.locator("header")).to_have_css("display", "flex")
    assert TOKEN not in log()
