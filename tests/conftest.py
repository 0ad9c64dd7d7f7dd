import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import settings

import flowrig
from flowrig.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def scenario_file(tmp_path):
    """Writes YAML to a file, and gives its path."""

    def make(text, name="case.yaml"):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / name

    return make


@pytest.fixture
def simulate(scenario_file):
    """Runs YAML as a scenario."""
    return lambda text, **options: flowrig.run(scenario_file(text), **options)


@pytest.fixture
def times():
    """Gives a table's column as seconds from the start, with None where a moment is missing."""

    def read(result, table, column):
        offsets = (getattr(result, table)[column] - result.start).dt.total_seconds()
        return offsets.astype(object).where(offsets.notna(), None).tolist()

    return read


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its `code`, `out` and `err`."""

    def invoke(*words):
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=printed.out, err=printed.err)

    return invoke


@pytest.fixture(scope="module")
def dask_client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 60}
    with (
        distributed.LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A caller that gave up has hung up, which is no news."""


@pytest.fixture
def serve():
    """Puts a function from httpx.Request to httpx.Response on loopback. For None, it hangs up."""
    servers = []

    def start(answer=lambda request: httpx.Response(200), tls=None):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_any(self):
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = httpx.Request(
                    self.command, url + self.path, headers=self.headers.items(), content=content
                )
                request.extensions["at"] = time.monotonic()
                seen.append(request)
                response = answer(request)
                if response is None:
                    self.close_connection = True
                    return
                self.send_response_only(response.status_code)
                for name, value in (
                    dict(response.headers) | {"content-length": len(response.content)}
                ).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.content)

            do_GET = do_POST = do_PUT = do_DELETE = do_any  # noqa: N815

        server = Server(("127.0.0.1", 0), Handler)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return SimpleNamespace(url=url, seen=seen)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
