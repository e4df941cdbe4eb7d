"""The sample web application."""

import base64
import io
import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tuirunner.config.bundled import bundled

Image = pytest.importorskip("PIL.Image")
browse = build_opener(ProxyHandler({})).open


def upload(address, data):
    heading = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    kind = {"Content-Type": "multipart/form-data; boundary=edge"}
    with browse(Request(address, heading + data + b"\r\n--edge--\r\n", kind)) as page:
        assert b"It is queued" in page.read()
        return page.url


def test_an_upload_leads_to_its_thumbnail(queue, serve, tmp_path):
    Image.effect_noise((640, 320), 64).save(photo := io.BytesIO(), "JPEG")
    command = [sys.executable, "-B", f"{bundled('sample_jobs')}/thumbnails/app.py", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().strip()
            urls = upload(address, photo.getvalue()), upload(address, b"no picture")
            serve()
            queue.wait(timeout=30)
            with browse(urls[0]) as good, browse(urls[1]) as bad:
                [data] = re.findall(rb'base64,(.*?)"', good.read())
                assert b"could not be made: PIL.UnidentifiedImageError" in bad.read()
            assert Image.open(io.BytesIO(base64.b64decode(data))).size == (160, 80)
            with pytest.raises(HTTPError, match="404") as raised:
                browse(f"{address}{queue.submit('true')}")
            raised.value.close()
        finally:
            app.kill()
