"""A SeaweedFS server on loopback, and a proxy that stands between it and Wayfolk."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

KEY, SECRET = "TESTKEY7Q2LAKE", "test-secret-of-the-lake"
START_S = 60
_PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


@dataclass
class Server:
    port: int
    client: object

    def put(self, key, content):
        self.client.put_object(Bucket="lake", Key=key, Body=content)


@contextmanager
def serve_s3(folder):
    """A server with the bucket `lake`, and an environment in which no client looks elsewhere."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed: see .ci/run")
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        ports = {name: one.getsockname()[1] for name, one in zip(_PORTS, sockets, strict=True)}
    identity = {"credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{"name": "test"} | identity]}))
    command = ["weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.telemetry=false"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-volume.max=30"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in settings.items():
                patch.setenv(name, value)
            yield _await_server(ports["s3.port"], process)
        finally:
            process.kill()
            for name, port in ports.items():  # no option moves these sockets
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(
                    missing_ok=True
                )


def _await_server(port, process):
    import boto3

    deadline = time.monotonic() + START_S
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        assert process.poll() is None and time.monotonic() < deadline, "SeaweedFS did not start"
        time.sleep(0.2)
    client = boto3.Session().client("s3")
    client.create_bucket(Bucket="lake")
    return Server(port, client)


class Proxy(ThreadingHTTPServer):
    """Passes on each GET. The next `cuts` objects end half way."""

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.target_port = self.server_address[1], target_port
        self.requests, self.cuts = [], 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def list_fetched(self):
        return [asked for asked in self.requests if "?" not in asked]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        link = HTTPConnection("127.0.0.1", proxy.target_port)
        link.request("GET", self.path, headers=dict(self.headers))
        reply = link.getresponse()
        body = reply.read()
        link.close()
        proxy.requests.append(unquote(self.path))
        self.send_response_only(reply.status)
        self.send_header("Content-Length", len(body))
        self.send_header("Connection", "close")
        self.end_headers()
        if proxy.cuts and "?" not in self.path:
            proxy.cuts -= 1
            body = body[: len(body) // 2]
        self.wfile.write(body)
