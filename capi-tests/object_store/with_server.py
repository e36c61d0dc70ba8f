#!/usr/bin/env python3
"""Runs a command beside a SeaweedFS S3 server of its own, which listens on 127.0.0.1 only.

Usage: with_server.py COMMAND...   ($WEED names the server's program, if `weed` is not on the PATH)

The command's environment points s3:// and gs:// at that server with static keys, and keeps no other cloud or proxy
setting, so no request leaves the machine. The bucket `models` exists. $S3_SERVER_PID_FILE holds the server's process
id. When the command deletes that file, the server starts again with its data, and the file returns once it is ready.
"""

import contextlib
import ctypes
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
KEY, SECRET = "test-key", "test-secret"
SERVICES = ["master", "volume", "filer", "s3"]
FOREIGN_PREFIXES = ("AWS_", "S3_", "GOOGLE_", "GCS_", "STORAGE_EMULATOR_", "MILLRACE_STORE_", "RCLONE_", "WEED_")
SECONDS_TO_START = 180
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def free_ports(names: list[str]) -> dict[str, int]:
    with contextlib.ExitStack() as stack:
        return {name: stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in names}


class Server:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pid_file = folder / "pid"
        self.ports = free_ports([f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")])
        self.process: subprocess.Popen[bytes] | None = None
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self) -> None:
        self.stop()
        options = {
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 2048,
            "volume.max": 32,
            "volume.minFreeSpace": "200MiB",
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
            **self.ports,
        }
        command = [os.environ.get("WEED") or "weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TMPDIR": str(self.folder)}
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, preexec_fn=die_with_parent
            )
        deadline = time.monotonic() + SECONDS_TO_START
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The S3 server did not start:\n{(self.folder / 'log').read_text()[-4000:]}")
            time.sleep(0.1)
        written = self.folder / "pid.new"
        written.write_text(str(self.process.pid))
        written.rename(self.pid_file)

    def status(self, service: str, method: str, path: str, body: bytes | None = None) -> int:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.ports[f"{service}.port"], timeout=2)) as link:
            link.request(method, path, body)
            return link.getresponse().status

    def is_ready(self) -> bool:
        """Whether it stores a file, which also makes the bucket, and refuses an S3 request without keys."""
        try:
            stored = self.status("filer", "PUT", "/buckets/models/ready", bytes(4096)) == 201
            return stored and self.status("s3", "HEAD", "/models/ready") == 403
        except (OSError, http.client.HTTPException):
            return False

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            # It makes these in /tmp whatever it is told.
            for service in SERVICES:
                Path(f"/tmp/seaweedfs-{service}-grpc-{self.ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)

    def client_environment(self) -> dict[str, str]:
        endpoint = f"http://{HOST}:{self.ports['s3.port']}"
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(FOREIGN_PREFIXES) and not name.lower().endswith("_proxy")
        }
        return kept | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "STORAGE_EMULATOR_HOST": endpoint,
            "GOOGLE_BEARER_TOKEN": "test-token",
            "S3_SERVER_PID_FILE": str(self.pid_file),
        }


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="millrace-s3-") as folder, contextlib.ExitStack() as stack:
        server = Server(Path(folder))
        stack.callback(server.stop)
        server.start()
        command = subprocess.Popen(sys.argv[1:], env=server.client_environment(), preexec_fn=die_with_parent)
        while command.poll() is None:
            if not server.pid_file.exists():
                server.start()
            time.sleep(0.05)
        return int(command.returncode != 0)


if __name__ == "__main__":
    sys.exit(main())
