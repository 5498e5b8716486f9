"""Object stores on loopback: MinIO, a GCS emulator, and a proxy that misbehaves on request."""

import http.client
import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from relay_ray.storage import Store, fresh_name

BUCKET = "synthetic"
KEYS = {"AWS_ACCESS_KEY_ID": "synthetic-key-id", "AWS_SECRET_ACCESS_KEY": "synthetic-secret-key"}
PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    """Below the range that the kernel hands out, where another socket could take it meanwhile."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(PORTS))):
            return port


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.05)
    return value


def require(program):
    """CI sets RELAY_TEST_REQUIRE_TOOLS, so that there a missing program is a failure."""
    if path := shutil.which(program):
        return path
    give_up = pytest.fail if os.environ.get("RELAY_TEST_REQUIRE_TOOLS") else pytest.skip
    return give_up(f"{program} is not on PATH")


def forget_clients():
    """A client reads its endpoint and credentials once."""
    if s3fs := sys.modules.get("s3fs"):
        s3fs.S3FileSystem.clear_instance_cache()


def is_healthy(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200


@contextmanager
def running_minio(program, folder):
    """Yields the port of an S3 server with one empty bucket, which the environment now names."""
    port, data = free_port(), folder / "data"
    (data / BUCKET).mkdir(parents=True)
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_healthy(port))
            assert server.poll() is None, "MinIO did not start"
            with pytest.MonkeyPatch.context() as patch:
                for name in [name for name in os.environ if name.startswith("AWS_ENDPOINT_URL")]:
                    patch.delenv(name)
                patch.delenv("AWS_SESSION_TOKEN", raising=False)
                for name, value in {**KEYS, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}.items():
                    patch.setenv(name, value)
                forget_clients()
                yield port
        finally:
            server.kill()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with running_minio(require("minio"), tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture
def s3_store(minio):
    return Store(f"s3://{BUCKET}/{fresh_name()}")


@pytest.fixture(scope="session")
def gcs_emulator():
    """Yields the query of each request. The emulator lacks create-if-absent, added here."""
    import fsspec
    from gcp_storage_emulator import server
    from gcp_storage_emulator.handlers import objects

    upload, close, queries = objects._multipart_upload, server.Response.close, []

    def upload_if_absent(request, response, storage):
        held = storage.objects.get(request.params["bucket_name"], {})
        if request.query.get("ifGenerationMatch") == ["0"] and request.data["meta"]["name"] in held:
            response.status = http.HTTPStatus.PRECONDITION_FAILED
        else:
            upload(request, response, storage)

    def record(response):
        queries.append(response._handler.path)
        close(response)

    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objects, "_multipart_upload", upload_if_absent)
        patch.setattr(server.Response, "close", record)
        patch.setattr(server.server.HTTPServer, "request_queue_size", 64)
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        patch.setenv("FSSPEC_GS_TOKEN", "anon")
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        with server.create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET):
            yield queries


@pytest.fixture
def gcs_store(gcs_emulator):
    return Store(f"gs://{BUCKET}/{fresh_name()}")


@pytest.fixture(params=["disk", "s3", "gcs"])
def store(request, tmp_path):
    if request.param == "disk":
        return Store(tmp_path / "store")
    return request.getfixturevalue(f"{request.param}_store")


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        fault = self.server.fault(self.command, self.path)
        self.close_connection = fault is not None
        if fault == "cut request":
            return
        if isinstance(fault, int):
            self.answer(fault, [("Content-Length", "0"), ("Connection", "close")], b"")
            return
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers)
        reply = upstream.getresponse()
        data = reply.read()
        upstream.close()
        headers = [pair for pair in reply.getheaders() if pair[0] != "Transfer-Encoding"]
        if reply.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(data))))
        if fault != "cut reply":
            self.answer(reply.status, headers, data[: len(data) // 2] if fault else data)

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` gives None, a status, "cut request", "cut reply" or "cut body"."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.requests = upstream, []
        self.fault = lambda method, path: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients that are killed hang up, which is expected."""


@pytest.fixture(scope="session")
def proxy_server(minio):
    with Proxy(minio) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(proxy_server, monkeypatch):
    """Sends this test's S3 requests through the proxy."""
    proxy_server.requests.clear()
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy_server.url)
    forget_clients()
    yield proxy_server
    proxy_server.fault = lambda method, path: None
    forget_clients()
