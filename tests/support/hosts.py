"""A small internet on loopback: names that a fake resolver knows, and the proxies that a user may have."""

import base64
import contextlib
import socket
import socketserver
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

from support.loopback import Loopback, QuietHandler


class Internet:
    """Names lead to made-up addresses, and those to a test's own servers. Nothing else is ever dialled."""

    def __init__(self):
        self.names, self.ports, self.dialled = {}, {}, []

    def serve(self, name, server, address=None):
        address = address or f"192.0.2.{len(self.names) + 1}"
        self.names[name], self.ports[address] = [address], server.server_address[1]

    def resolve(self, name):
        if name not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names[name]

    def dial(self, address, port, seconds):
        self.dialled.append(address)
        if address != "127.0.0.1" and address not in self.ports:
            raise ConnectionRefusedError(111, "Connection refused")
        return socket.create_connection(("127.0.0.1", self.ports.get(address, port)), seconds)


def join(one, other):
    """Copy both ways until both have ended."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    (back := threading.Thread(target=copy, args=(other, one), daemon=True)).start()
    copy(one, other)
    back.join()


class HttpProxy(Loopback):
    """Sends every host to `site`, and keeps each request's (method, target, login)."""

    def __init__(self, site):
        super().__init__(_HttpProxyHandler)
        self.site, self.asked = site, []


class _HttpProxyHandler(QuietHandler):
    def do_CONNECT(self):
        with self._site() as site:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            join(self.connection, site)

    def do_GET(self):
        with self._site() as site:
            site.sendall(f"GET {urlsplit(self.path).path} HTTP/1.0\r\n\r\n".encode())
            self.wfile.write(site.makefile("rb").read())

    def _site(self):
        login = base64.b64decode(self.headers.get("proxy-authorization", "").removeprefix("Basic ")).decode()
        self.server.asked.append((self.command, self.path, login))
        return socket.create_connection(self.server.site.server_address)


class SocksProxy(Loopback):
    """SOCKS5. Sends every host to `site`, and keeps each (name, port)."""

    def __init__(self, site):
        super().__init__(_SocksHandler)
        self.site, self.asked = site, []


class _SocksHandler(socketserver.StreamRequestHandler):
    def handle(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\5\0")
        name = read(read(5)[4]).decode()
        self.server.asked.append((name, int.from_bytes(read(2))))
        with socket.create_connection(self.server.site.server_address) as site:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            join(self.connection, site)


def with_tls(server, folder, *names):
    """Make the server speak TLS, and return the certificate of the authority that its clients must trust."""

    def issue(name, *options):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}-key", "-out", f"{name}.crt"]
        subprocess.run([*request.split(), *files, *options], cwd=folder, check=True, capture_output=True)

    issue("authority", "-addext", "keyUsage=keyCertSign")
    subjects = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
    signed = ["-CA", "authority.crt", "-CAkey", "authority-key"]
    issue("server", *signed, "-addext", subjects, "-addext", "basicConstraints=CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server-key")
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return folder / "authority.crt"
