"""A web server, and the parts of GCS's and S3's APIs that reading needs, over a folder, on loopback."""

import mimetypes
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit


@contextmanager
def hosting(folder):
    """Yields its `url`, the bytes `sent`, and switches: `ranges`, and `fault`, which may give a path a status.

    `/moved/PATH` redirects to `/PATH`. If `signature` is set, a request with another query is refused.
    """
    host = SimpleNamespace(sent=0, ranges=True, signature=None, fault=lambda path: None)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            name = re.sub(r"^/storage/v1/b/([^/]+)/o/", r"/\1/", unquote(urlsplit(self.path).path))
            path = folder / name.lstrip("/")
            status, headers = host.fault(name) or (200 if path.is_file() else 404), {}
            if self.path.startswith("/moved/"):
                status, headers["Location"] = 302, self.path.removeprefix("/moved")
            elif host.signature and urlsplit(self.path).query != host.signature:
                status = 403
            body = path.read_bytes() if status == 200 else b""
            if body and host.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
                first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
                status, headers["Content-Range"], body = (
                    206,
                    f"bytes {first}-{last}/{len(body)}",
                    body[first : last + 1],
                )
            self.send_response(status)
            self.send_header("Content-Type", mimetypes.guess_type(name)[0] or "application/octet-stream")
            version = {
                "ETag": '"1"',
                "x-goog-generation": 1,
                "x-goog-metageneration": 1,
                "Access-Control-Allow-Origin": "*",
            }
            for header, value in (headers | version | {"Content-Length": len(body)}).items():
                self.send_header(header, str(value))
            self.end_headers()
            if self.command == "GET":
                host.sent += len(body)
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        host.url = f"http://127.0.0.1:{server.server_port}"
        yield host
        server.shutdown()


def get_cloud_environment(host, home):
    """Return variables that send every request of a cloud library to `host`, those for credentials included."""
    return {
        "HOME": str(home),
        "TENSORSTORE_GCS_HTTP_URL": host.url,
        "GCE_METADATA_ROOT": host.url.removeprefix("http://"),
        "GCE_METADATA_HOST": host.url.removeprefix("http://"),
        "AWS_ENDPOINT_URL": host.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        # A library that ignores the endpoints reaches this server, which refuses to be a proxy.
        "https_proxy": host.url,
        "no_proxy": "127.0.0.1",
    }
