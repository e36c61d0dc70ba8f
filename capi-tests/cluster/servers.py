"""Servers in processes of their own, for the tests that run in TensorFlow."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

MILLRACE = [os.environ["SERVE"]]
TENSORFLOW = [sys.executable, str(Path(__file__).with_name("serve.py"))]


def free_addresses(count: int) -> list[str]:
    """Returns addresses on loopback that nothing listens on."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"localhost:{each.getsockname()[1]}" for each in held]


@contextlib.contextmanager
def server(kind: list[str], jobs: dict[str, list[str]], job: str, index: int, config: Any = None) -> Iterator[Any]:
    """Runs one task on MILLRACE or TENSORFLOW, and gives its process."""
    cluster = tf.train.ClusterSpec(jobs).as_cluster_def()
    definition = tf.train.ServerDef(
        cluster=cluster, job_name=job, task_index=index, protocol="grpc", default_session_config=config
    )
    # The server must not outlive a test that is killed.
    command = ["setpriv", "--pdeathsig", "KILL", *kind, definition.SerializeToString().hex()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline(), "the server did not start"
            yield process
        finally:
            process.kill()
