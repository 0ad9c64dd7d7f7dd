import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

import flowrig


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


@pytest.fixture
def one_step():
    """A scenario of one endpoint step, `send`, whose target is `erp`."""

    def make(arrivals=None, data=None, erp=None, top=None, **step):
        return flowrig.load(
            {
                "arrivals": arrivals or {"at": ["0s"]},
                "data": data or {},
                "steps": {
                    "send": {"type": "endpoint", "target": "erp", "url": "https://erp.example/orders"} | step
                },
                "targets": {"erp": erp or {}},
            }
            | (top or {})
        )

    return make


@pytest.fixture
def sent(one_step):
    """The request that a step with these settings sends for its first token."""

    def capture(**settings):
        seen = []
        flowrig.run(one_step(**settings), targets={"erp": lambda r: seen.append(r) or httpx.Response(200)})
        return seen[0]

    return capture
