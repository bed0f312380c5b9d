import threading
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import time_machine
from django.utils import timezone

from memories.attachments import extraction, files
from memories.models import StoredFile


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as attachments use. The server's `fault` is what is wrong with it."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"")

    def do_GET(self):
        if self.server.fault == "no bucket":
            self.answer(404, b"<Error><Code>NoSuchBucket</Code></Error>")
        elif urlsplit(self.path).query:
            self.answer(200, b"<ListBucketResult></ListBucketResult>")
        elif self.path in self.server.objects:
            self.answer(200, self.server.objects[self.path])
        else:
            self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")

    do_HEAD = do_GET

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:1] if self.server.fault == "broken downloads" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(settings, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.fault = {}, None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "DEFAULT_REGION": "eu-west-2",
            "EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        settings.CONFIG = replace(settings.CONFIG, storage_url="s3://firm/estratos")
        settings.STORAGES = settings.STORAGES | {
            "default": {"BACKEND": "estratos.runtime.storage.bucket.BucketStorage"}
        }
        yield server
        server.shutdown()


@pytest.fixture
def attachment(bucket, writer):
    route = f"/memories/{writer.remember('The letter')['id']}/attachments"
    return f"{route}/{writer.call('POST', route, b'quagga accounts', params={'name': 'letter.txt'})['id']}"


@pytest.mark.parametrize("fault", ["no bucket", "broken downloads"])
def test_a_fault_of_the_storage_is_not_blamed_on_the_file(bucket, attachment, writer, fault):
    bucket.fault = fault
    assert writer.get(attachment, 503)["code"] == "storage_unavailable"
    extraction.work()
    bucket.fault = None
    with time_machine.travel(timezone.now() + timedelta(minutes=11)):
        extraction.work()
    assert len(writer.get("/search", q="quagga")["results"]) == 1
    assert writer.send("GET", attachment).getvalue() == b"quagga accounts"


def test_a_file_that_the_bucket_lacks_is_lost(bucket, attachment, writer):
    file = StoredFile.objects.get()
    assert files.checksum_of(file.key) == file.sha256
    bucket.objects.clear()
    assert files.checksum_of(file.key) == ""
    assert writer.get(attachment, 404)["code"] == "file_lost"
