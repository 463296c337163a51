"""Weather requests through a proxy. It and the weather server are both on 127.0.0.1."""

import socket
import threading
from base64 import b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from heatcast.config.schema import WeatherService
from heatcast.weather import server
from heatcast.weather.place import Fetched, Point
from heatcast.weather.upkeep import service_for

LOGIN = "alice:s3%40cr/et"
TOKEN = b64encode(b"alice:s3@cr/et").decode()


@pytest.fixture
def proxy(sky, monkeypatch):
    """It passes plain requests on to `sky`, and refuses tunnels with words that quote the login."""
    monkeypatch.setattr(server, "_RETRY", server._RETRY.new(backoff_factor=0))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append((self.requestline, self.headers))
            onward = HTTPConnection(urlsplit(sky.url).netloc)
            onward.request("GET", self.path)
            reply = onward.getresponse()
            self.send_response(reply.status)
            self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(reply.read())
            onward.close()

        def do_CONNECT(self):
            self.server.seen.append((self.requestline, self.headers))
            self.send_error(407, f"No {self.headers['Proxy-Authorization']} for alice:s3@cr/et")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.seen, running.address = [], f"127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def fetch(sky, **settings):
    chosen = WeatherService(**{"url": sky.url} | settings)
    service = service_for(chosen, lambda: sky.now_s, lambda _: False)
    return service.forecast(Point(47.4, 8.6), Fetched())


def failure(sky, **settings):
    with pytest.raises(server.WeatherError) as raised:
        fetch(sky, **settings)
    assert not [secret for secret in ("alice", "s3", TOKEN) if secret in str(raised.value)]
    return str(raised.value)


@pytest.mark.parametrize(("name", "scheme"), [("HTTP_PROXY", "http://"), ("http_proxy", "")])
def test_a_request_goes_through_the_proxy_with_its_login(sky, proxy, monkeypatch, name, scheme):
    monkeypatch.setenv(name, f"{scheme}{LOGIN}@{proxy.address}")
    assert fetch(sky)
    ((line, headers),) = proxy.seen
    assert line.startswith(f"GET {sky.url}/v1/forecast?")
    assert headers["Proxy-Authorization"] == f"Basic {TOKEN}"


@pytest.mark.parametrize("name", ["NO_PROXY", "no_proxy"])
def test_a_listed_host_is_asked_directly(sky, proxy, monkeypatch, name):
    monkeypatch.setenv("HTTP_PROXY", f"http://{LOGIN}@{proxy.address}")
    monkeypatch.setenv(name, "localhost, 127.0.0.1")
    assert fetch(sky)
    assert (proxy.seen, sky.requests[0].headers["Proxy-Authorization"]) == ([], None)


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy"])
def test_the_proxy_never_sees_the_key(sky, proxy, monkeypatch, name):
    for variable in (name, "HTTP_PROXY"):
        monkeypatch.setenv(variable, f"http://{LOGIN}@{proxy.address}/")
    monkeypatch.setenv("KEY", "k3y")
    assert fetch(sky, api_key_env="KEY")
    assert proxy.seen == []
    assert "407" in failure(sky, api_key_env="KEY", url=sky.url.replace("http", "https"))
    line, headers = proxy.seen[0]
    assert line.startswith(f"CONNECT {urlsplit(sky.url).netloc} ")
    assert (headers["Proxy-Authorization"], headers["X-Api-Key"]) == (f"Basic {TOKEN}", None)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("http://{login}@127.0.0.1:{port}", "Unable to connect to proxy"),
        ("socks5://{login}@127.0.0.1:{port}", "HTTP_PROXY must look like"),
        ("http://{login}@127.0.0.1:port", "HTTP_PROXY must look like"),
        ("http://{login}", "HTTP_PROXY must look like"),
        ("http://{login}@", "HTTP_PROXY must look like"),
    ],
)
@pytest.mark.usefixtures("proxy")
def test_a_proxy_that_cannot_be_used_is_a_failure(sky, monkeypatch, value, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", value.format(login=LOGIN, port=deaf.getsockname()[1]))
        assert cause in failure(sky)
    assert not sky.requests
