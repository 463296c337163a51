"""The operator's page on a loopback port, with a clock that the test sets."""

import re
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

from markupsafe import Markup
from werkzeug.serving import make_server

from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support.fleet import NOW_S


def page_of(db, path, now_s=NOW_S, **options):
    """The answer to one request, without a server."""
    settings = PageSettings(db, **options)
    return create_app(settings, lambda: now_s).test_client().get(path)


def table_rows(page, section):
    """The text of each cell in a section's last table, without its headings."""
    html = re.search(rf'<section id="{section}">.*?</section>', page, re.S)[0]
    rows = html.rpartition("</thead>")[2].partition("</table>")[0].split("<tr>")[1:]
    return [
        [" ".join(Markup(cell).striptags().split()) for cell in re.split("<td.*?>", row)[1:]]
        for row in rows
    ]


@contextmanager
def _running(server):
    Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def served(settings, clock=lambda: NOW_S):
    """Gives the page's address."""
    with _running(make_server("127.0.0.1", 0, create_app(settings, clock), threaded=True)) as port:
        yield f"http://127.0.0.1:{port}"


@contextmanager
def tls_proxy(folder, port):
    """Ends TLS and passes the bytes on to `port`. Gives its address and its certificate."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=proxy -addext subjectAltName=IP:127.0.0.1 -keyout proxy.key -out proxy.crt"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "proxy.crt", folder / "proxy.key")

    class Relay(BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                tls.wrap_socket(self.request, server_side=True) as outside,
                socket.create_connection(("127.0.0.1", port)) as inside,
            ):
                other = {outside: inside, inside: outside}
                while ready := select(list(other), [], [], 60)[0]:
                    if not (data := ready[0].recv(2**16)):
                        return
                    other[ready[0]].sendall(data)

    server = ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.daemon_threads = True
    with _running(server) as outer_port:
        yield f"https://127.0.0.1:{outer_port}", folder / "proxy.crt"


def sheet_rows(book, name):
    """Of a workbook that calamine has opened."""
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python()
