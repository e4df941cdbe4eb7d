"""A web application that queues a thumbnail for each upload, and shows it when it is done.

    pip install tuirunner pillow
    tuirunner serve --detach
    python app.py [PORT]

It keeps nothing in memory. Stop it, or the runner, and the pages still lead to their thumbnails.
"""

import sys
from base64 import b64encode
from email import message_from_bytes
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import tuirunner

UPLOADS = Path("uploads")
LARGEST_UPLOAD = 20_000_000
THUMBNAIL = "tasks:thumbnail"
FORM = """<form method="post" action="/" enctype="multipart/form-data">
<input type="file" name="image" accept="image/*" required> <button>Make a thumbnail</button></form>
"""

queue = tuirunner.connect()
thumbnails = queue.options(project="thumbnails", timeout="1m")


def progress(job: tuirunner.Job) -> str:
    if not job.final:
        return f'<meta http-equiv="refresh" content="1"><p>It is {job.state}.'
    if job.state != "succeeded":
        return f"<p>It could not be made: {escape(job.why)}</p>{FORM}"
    data = b64encode(Path(job.result["path"]).read_bytes()).decode()
    return f'<p><img alt="The thumbnail" src="data:image/png;base64,{data}"></p>{FORM}'


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > LARGEST_UPLOAD:
            return self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        heading = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = message_from_bytes(heading + self.rfile.read(int(size)))
        if not (files := [part for part in form.walk() if part.get_filename()]):
            return self.send_error(HTTPStatus.BAD_REQUEST, "No file was sent")
        path = UPLOADS / f"{uuid4()}.upload"
        path.write_bytes(files[0].get_payload(decode=True))

        call = thumbnails.call(THUMBNAIL, str(path), width=160)

        self.send_response(HTTPStatus.SEE_OTHER)
        self.send_header("Location", f"/{call.id}")
        return self.end_headers()

    def do_GET(self) -> None:
        if self.path == "/":
            return self.send_page(FORM)
        try:
            job = queue.job(int(self.path.removeprefix("/")))
        except (ValueError, tuirunner.NoSuchJob):
            job = None
        if job is None or job.spec.call != THUMBNAIL:  # the queue's other jobs are not on show
            return self.send_error(HTTPStatus.NOT_FOUND)
        return self.send_page(progress(job))

    def send_page(self, body: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Thumbnails</title>{body}".encode())


if __name__ == "__main__":
    UPLOADS.mkdir(exist_ok=True)
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    with queue, ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
