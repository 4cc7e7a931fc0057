"""An image registry on loopback, which stands in for GitHub's."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from pipeline.launcher import require_program

START_TIMEOUT_SECONDS = 30


def wait_for_port(port):
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port} after {START_TIMEOUT_SECONDS} s")


@contextmanager
def start_registry(directory):
    """Yields its address, and the variable with which podman uses it in place of ghcr.io."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"
    config = {"version": 0.1, "http": {"addr": address}, "storage": {"filesystem": {"rootdirectory": str(directory)}}}
    (directory / "registry.yml").write_text(json.dumps(config))
    rules = (
        f'[[registry]]\nprefix = "{name}"\nlocation = "{address}"\ninsecure = true\n' for name in ("ghcr.io", address)
    )
    (directory / "registries.conf").write_text("".join(rules))
    command = [require_program("docker-registry"), "serve", directory / "registry.yml"]
    with (directory / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_for_port(port)
            yield address, {"CONTAINERS_REGISTRIES_CONF": str(directory / "registries.conf")}
        finally:
            server.terminate()
