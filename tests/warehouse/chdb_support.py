"""ClickHouse for tests: chDB, its embedded engine, behind ClickHouse's HTTP interface on loopback.

`clickhouse_url()` names a new, empty database, to be used as RELAY_CLICKHOUSE_URL by this or any
other process. It is on the server at RELAY_TEST_CLICKHOUSE_URL when that is set.
"""

import atexit
import base64
import functools
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

# Awkward for a URL, for YAML and for Jinja.
PASSWORD = "s3cret/{{ 1 }}@:#'word"


def clickhouse_url():
    server = os.environ.get("RELAY_TEST_CLICKHOUSE_URL") or serve()
    url = urlsplit(server)._replace(path=f"/relay_test_{uuid.uuid4().hex[:12]}").geturl()
    if "RELAY_TEST_CLICKHOUSE_URL" in os.environ:
        atexit.register(_drop_database, url)
    return url


def _drop_database(url):
    import clickhouse_connect

    server, _, database = url.rpartition("/")
    clickhouse_connect.get_client(dsn=server).command(f"DROP DATABASE IF EXISTS {database}")


@functools.cache
def serve(certificate=None):
    """Starts a server that ends with this process. Given a PEM file with a key, it speaks TLS."""
    command = [sys.executable, __file__, *([certificate] if certificate else [])]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    scheme, port = "https" if certificate else "http", int(server.stdout.readline())
    return f"{scheme}://relay:{quote(PASSWORD, safe='')}@127.0.0.1:{port}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    not_settings = re.compile("query|database|session_|client_protocol|wait_end|.*http_")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.headers["Authorization"] != "Basic " + self.server.credentials:
                raise RuntimeError("Code: 516. Authentication failed. (AUTHENTICATION_FAILED)")
            status, reply = 200, self.answer(dict(parse_qsl(urlsplit(self.path).query)), body)
        except Exception as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", "1")
        self.end_headers()
        self.wfile.write(reply)

    def answer(self, parameters, body):
        import chdb

        with tempfile.NamedTemporaryFile() as data:
            sql = parameters.get("query") or body.decode()
            if "query" in parameters and body:
                data.write(body)
                data.flush()
                sql = sql.replace(" FORMAT ", f" FROM INFILE '{data.name}' FORMAT ")
            named = re.search(r"\bFORMAT\s+(\w+)\s*$", sql)
            session = chdb.connect(self.server.folder)
            try:
                if "database" in parameters:
                    session.query(f"USE `{parameters['database']}`")
                for name, value in parameters.items():
                    if not self.not_settings.match(name):
                        session.query(f"SET {name} = '{value}'")
                return session.query(sql, named[1] if named else "TabSeparated").bytes()
            finally:
                session.close()

    def log_message(self, *_):
        pass


def main(certificate=None):
    import chdb

    with tempfile.TemporaryDirectory() as folder:
        engine = chdb.connect(folder)
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.folder = folder
        server.credentials = base64.b64encode(f"relay:{PASSWORD}".encode()).decode()
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(server.server_port, flush=True)
        sys.stdin.read()
        engine.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
