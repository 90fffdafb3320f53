"""A real hub on loopback, with its admin commands and its routes."""
import http.client
import json
import os
import re
import sqlite3
import ssl
import subprocess
import time
from collections import namedtuple
from contextlib import closing

from support import BUILD, run, witness

CAPTURES = "/api/profiling/captures"


class Reply(namedtuple("Reply", "status headers body")):
    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["message"]


def until(probe, timeout=30, pause=0.01):
    """The first result of probe() that is true."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"nothing after {timeout} s"
        time.sleep(pause)
    return result


class Hub:
    """`with Hub(folder) as hub:` starts it, and insists on a clean stop. A restart keeps its port."""

    def __init__(self, folder, tls=False, options=(), env=None):
        self.data_dir, self.log_path = folder / "hub-data", folder / "hub.log"
        self.options, self.env = list(options), env or {}
        self.port, self.process, self.ca_file, self.tls = 0, None, None, None
        if tls:
            self.ca_file, key = folder / "hub.crt", folder / "hub.key"
            run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                "-days", 1, "-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost",
                "-keyout", key, "-out", self.ca_file)
            self.options += ["--tls-cert", self.ca_file, "--tls-key", key]
            self.tls = ssl.create_default_context(cafile=self.ca_file)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process:
            self.stop()

    @property
    def pid(self):
        return self.process.pid

    @property
    def url(self):
        return f"http{'s' if self.tls else ''}://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self):
        with self.log_path.open("a") as log:
            earlier = len(self.log)
            self.process = subprocess.Popen(
                [BUILD / "witness", "hub", "--data-dir", self.data_dir, "--listen", f"127.0.0.1:{self.port}",
                 *self.options], stdin=subprocess.DEVNULL, stderr=log, env=os.environ | self.env)

        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on \S+:(\d+),", self.log[earlier:])
        self.port = int(until(listening)[1])
        return self

    def stop(self):
        self.process.terminate()
        try:
            assert self.process.wait(30) == 0, self.log
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def admin(self, *words, **options):
        return witness("hub", *words, "--data-dir", self.data_dir, **options)

    def edit(self, sql, *values):
        """Changes hub.db, to stand in for the passing of time."""
        with closing(sqlite3.connect(self.data_dir / "hub.db", timeout=30)) as db, db:
            db.execute(sql, values)

    def listed(self, *words):
        return json.loads(self.admin(*words, "--json").stdout)

    def tenant(self, name, enabled=True, **settings):
        """Settings are the options of `tenant set`, such as rate=1000 or request_expiry=1."""
        self.admin("tenant", "add", name)
        if enabled:
            self.admin("tenant", "enable", name)
        for key, value in settings.items():
            self.admin("tenant", "set", name, "--" + key.replace("_", "-"), value)
        return name

    def token(self, tenant, kind, name=None, *options):
        return self.admin("token", "add", "--tenant", tenant, "--kind", kind, "--name", name or kind,
                          *options).stdout.strip()

    def connect(self, timeout=30):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=timeout, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)

    def call(self, method, path, token=None, body=None, headers=None):
        """A dict is sent as JSON, and an iterator in chunks."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def ask(self, token, workload="shop", version="v1", **fields):
        """The id of a new request."""
        reply = self.call("POST", CAPTURES, token, {"workload": workload, "version": version, **fields})
        assert reply.status == 202, reply
        return reply.json["request_id"]

    def request(self, token, request_id):
        reply = self.call("GET", f"{CAPTURES}/{request_id}", token)
        assert reply.status == 200, reply
        return reply.json

    def outcome(self, token, request_id, timeout=30):
        return until(lambda: (request := self.request(token, request_id))["finished_at"] and request, timeout)

    def metrics(self):
        lines = self.call("GET", "/metrics").body.decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}
