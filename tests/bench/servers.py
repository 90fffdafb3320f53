"""Real servers under load on loopback. Each is a context manager that yields the server's PID."""
import contextlib
import socket
import subprocess
import time

from rig import build, running
from support import BUILD, FIXTURES, run

NGINX_SETTINGS = """daemon off; pid nginx.pid; error_log stderr; worker_processes 1;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    ssl_session_tickets off; keepalive_requests 20;
    server {{ listen 127.0.0.1:{port} {tls}; location / {{ return 200 "{body}"; }} }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(server, port, folder):
    with running(*server, ready=False, cwd=folder, stderr=subprocess.DEVNULL) as process:
        while not accepts(port):
            assert process.poll() is None, f"{server[0]} ended before it listened"
            time.sleep(0.02)
        yield process


def accepts(port):
    with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextlib.contextmanager
def under_load(server, port, load, folder):
    with listening(server, port, folder) as process, running(*load, ready=False) as client:
        yield process.pid
        assert client.poll() is None, f"{load[0]} ended early"


def wrk(port, scheme="http", duration="24h"):
    return "wrk", "--threads", 1, "--connections", 8, "--duration", duration, f"{scheme}://127.0.0.1:{port}/"


def redis_command(folder, port, program=None):
    """Debian's redis-server is a link to this file, which goes by the name that it is run under."""
    if not program:
        program = folder / "redis-server"
        program.symlink_to("/usr/bin/redis-check-rdb")
    return program, "--bind", "127.0.0.1", "--port", port, "--save", "", "--loglevel", "warning"


def redis(folder, program=None):
    port = free_port()
    load = ("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-l", "--csv", "-r", 10000, "-P", 4,
            "-t", "set,get,incr,hset,zadd,sadd")
    return under_load(redis_command(folder, port, program), port, load, folder)


def debian_nginx():
    """Unpacked and not installed, because installing it would start a server on every address."""
    folder = BUILD / "bench" / "nginx"
    if not (folder / "usr/sbin/nginx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run("apt-get", "download", "nginx", cwd=folder)
        run("dpkg-deb", "--extract", *folder.glob("nginx_*.deb"), folder)
    return folder / "usr/sbin/nginx"


def nginx(folder, tls=False, program=None):
    """With TLS, every twentieth request has a full RSA handshake."""
    port = free_port()
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", "-keyout",
        "key.pem", "-out", "certificate.pem", cwd=folder)
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(port=port, tls="ssl" * tls, body="x" * 4000))
    return under_load((program or debian_nginx(), "-p", folder, "-c", "nginx.conf", "-e", "stderr"), port,
                      wrk(port, "https" if tls else "http"), folder)


def python(folder):
    port = free_port()
    return under_load(("/usr/bin/python3", FIXTURES / "cpu/servers/server.py", port), port, wrk(port), folder)


def go_command(port):
    return build("go-server", "go", "build", "-o", "{out}", "cpu/servers/server.go"), port


def go(folder):
    port = free_port()
    return under_load(go_command(port), port, wrk(port), folder)
