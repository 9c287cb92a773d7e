"""The real server in a process of its own, and a client that does what the page does."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).parents[2]


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    folder: Path

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            return session.request(method, self.url + path, timeout=60, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def wait(self, task):
        deadline = time.monotonic() + 240
        while task["state"] not in ("done", "failed"):
            assert time.monotonic() < deadline
            time.sleep(0.03)
            task = self.get(f"/tasks/{task['id']}").json()
        return task

    def upload(self, field, *paths, name=None):
        files = [("file", (name or path.name, path.read_bytes())) for path in paths]
        return self.wait(self.post(f"/uploads/{field}", files=files).json())

    def start(self, **form):
        return self.post("/jobs", data={name.replace("_", "-"): value for name, value in form.items()}).json()

    def run(self, **form):
        return self.wait(self.start(**form))

    def workers(self):
        """The children of the fork server."""
        return [worker for child in psutil.Process(self.process.pid).children() for worker in child.children()]

    def stored_files(self):
        return [path for path in self.folder.glob("scmap-*/**/*") if path.is_file()]


@contextmanager
def serving(folder, *options, module="scanpy_scmap"):
    """Run the server on a free loopback port, with its temporary files in `folder`."""
    command = [sys.executable, "-m", module, "serve", "--port", "0", "--no-browser", *map(str, options)]
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=ROOT) as process:
        try:
            yield Server(re.search(r"http://[\d.:]+", process.stdout.readline())[0], process, Path(folder))
        finally:
            process.terminate()
