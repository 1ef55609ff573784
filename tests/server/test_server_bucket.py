"""What Amazon's S3 demands and the tests' real store does not, against a stand-in."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.paths import PLEAT_SERVER
from support.server import Server

PROFILE = (
    "[other]\n\n[lab.a]\naws_access_key_id = id\naws_secret_access_key = secret\naws_session_token = {}\n"
)


class Store(BaseHTTPRequestHandler):
    """It has no bucket, lets the first upload time out, and meanwhile renews the token."""

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_HEAD(self):
        self.answer(404)

    do_GET = do_DELETE = do_HEAD

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.puts.append((self.path, self.headers["x-amz-security-token"], body))
        if len(self.server.puts) == 1:
            self.server.credentials.write_text(PROFILE.format("second"))
            self.answer(400, b"<Error><Code>RequestTimeout</Code></Error>")
        else:
            self.answer(200)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("region", ["us-east-1", "eu-west-2"])
def test_a_bucket_is_made_in_its_region_despite_a_timeout_and_a_new_token(tmp_path, stack, region):
    store = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Store))
    store.puts, store.credentials = [], tmp_path / "credentials"
    store.credentials.write_text(PROFILE.format("first"))
    threading.Thread(target=store.serve_forever, args=(0.05,), daemon=True).start()
    stack.callback(store.shutdown)
    server = stack.enter_context(Server(tmp_path / "site"))
    url = f"s3://pleat/lab?endpoint=http://127.0.0.1:{store.server_port}&region={region}"

    variables = {"AWS_SHARED_CREDENTIALS_FILE": str(store.credentials), "AWS_PROFILE": "lab.a"}
    subprocess.run([PLEAT_SERVER, "move", server.folder, "--store", url], env=variables, check=True)

    assert [put[:2] for put in store.puts[:2]] == [("/pleat", "first"), ("/pleat", "second")]
    body = store.puts[1][2].decode()
    assert (
        body == "" if region == "us-east-1" else f"<LocationConstraint>{region}</LocationConstraint>" in body
    )
