"""A server that pip, uv, npm, pnpm, git, curl and Node can all download one payload from."""

import functools
import io
import json
import random
import sys
import tarfile
import zipfile
from http.server import SimpleHTTPRequestHandler

from support.loopback import Loopback

NPM = "--registry {url} --ignore-scripts payload"
FETCH = "fetch(process.argv[1]).then(reply => require('fs/promises').writeFile('payload', reply.body))"
CLIENTS = {
    "pip": f"{sys.executable} -m pip install -q --no-cache-dir --disable-pip-version-check -i {{url}}/simple -t . payload",
    "uv": f"uv pip install -q --no-cache -p {sys.executable} -i {{url}}/simple --target . payload",
    "npm": f"echo {{{{}}}} > package.json; npm install --cache .npm --no-audit --no-update-notifier {NPM}",
    "pnpm": f"echo {{{{}}}} > package.json; pnpm add --store-dir .pnpm --config.update-notifier=false {NPM}",
    "git": "git clone -q {url}/repository.git",
    "curl": "curl -fsSO {url}/payload",
    "node": f'node -e "{FETCH}" {{url}}/payload',
}
"""Each leaves a file named `payload` somewhere in its folder."""


def trusting(authority):
    """The variables with which the clients trust a certificate authority."""
    names = ("SSL_CERT_FILE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
    return dict.fromkeys([*names, "npm_config_cafile"], str(authority))


class Registry(Loopback):
    def __init__(self, project, size):
        (folder := project.root / "registry").mkdir(exist_ok=True)
        super().__init__(functools.partial(_Handler, directory=folder))
        self.payload = random.Random(0).randbytes(size)
        (folder / "payload").write_bytes(self.payload)
        project.commit(folder)
        project.git("clone", "-q", "--bare", "--no-local", ".", "repository.git", cwd=folder)
        project.git("update-server-info", cwd=folder / "repository.git")
        (index := folder / "simple/payload").mkdir(parents=True)
        with zipfile.ZipFile(index / "payload-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr("payload", self.payload)
            wheel.writestr(
                "payload-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: payload\nVersion: 1.0\n"
            )
            wheel.writestr("payload-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr("payload-1.0.dist-info/RECORD", "payload,,\n")
        with tarfile.open(folder / "payload.tgz", "w:gz", compresslevel=0) as package:
            package.add(folder / "payload", "package/payload")
            manifest, entry = (
                b'{"name": "payload", "version": "1.0.0"}',
                tarfile.TarInfo("package/package.json"),
            )
            entry.size = len(manifest)
            package.addfile(entry, io.BytesIO(manifest))


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path != "/payload" or "json" not in self.headers.get("accept", ""):
            return super().do_GET()
        scheme = "https" if hasattr(self.connection, "cipher") else "http"
        dist = {"tarball": f"{scheme}://{self.headers['host']}/payload.tgz"}
        versions = {"1.0.0": {"name": "payload", "version": "1.0.0", "dist": dist}}
        about = {
            "name": "payload",
            "dist-tags": {"latest": "1.0.0"},
            "time": {"1.0.0": "2020-01-01T00:00:00Z"},
        }
        body = json.dumps(about | {"versions": versions}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)
