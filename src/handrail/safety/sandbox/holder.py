"""The process that keeps a conversation's network and overlays alive. Every command joins its namespaces.

It is a script of the standard library alone. On stdin, a socket, it hands out sockets of its network. On the
socket that its argument names, it takes orders to mount an overlay.
"""

import ctypes
import os
import select
import socket
import sys

MS_NOSUID, MS_NODEV = 2, 4


def mount_overlay(lower: bytes, layer: bytes) -> bool:
    """Descriptors name the folders, since the options could not hold a path with a comma."""
    folders = {"lowerdir": lower, "upperdir": layer + b"/upper", "workdir": layer + b"/work"}
    try:
        opened = {name: os.open(path, os.O_RDONLY | os.O_DIRECTORY) for name, path in folders.items()}
    except OSError:
        return False
    options = ",".join(["userxattr", *(f"{name}=/proc/self/fd/{fd}" for name, fd in opened.items())])
    flags = ctypes.c_ulong(MS_NOSUID | MS_NODEV)
    failed = ctypes.CDLL(None).mount(b"overlay", layer + b"/merged", b"overlay", flags, options.encode())
    for descriptor in opened.values():
        os.close(descriptor)
    return not failed


def serve(sockets: socket.socket, mounts: socket.socket) -> None:
    sockets.send(b"%d" % os.getpid())
    channels = [sockets, mounts]
    while True:
        if mounts in select.select(channels, [], [])[0]:
            if order := mounts.recv(16384):
                mounts.send(bytes([mount_overlay(*order.split(b"\0"))]))
            else:
                channels.remove(mounts)
        elif family := sockets.recv(1):
            with socket.socket(family[0]) as made:
                socket.send_fds(sockets, [b"."], [made.fileno()])
        else:
            return


if __name__ == "__main__":
    serve(socket.socket(fileno=0), socket.socket(fileno=int(sys.argv[1])))
