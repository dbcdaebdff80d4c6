"""Runs a program on a terminal that speaks GBK, inside one that speaks UTF-8, as tmux's does."""

import codecs
import os
import pty
import sys


def recoding(source, target):
    decoder = codecs.getincrementaldecoder(source)()

    def read(descriptor):
        text = ""
        while not text and (data := os.read(descriptor, 1 << 16)):
            text = decoder.decode(data)
        return text.encode(target)

    return read


if __name__ == "__main__":
    pty.spawn(sys.argv[1:], recoding("gbk", "utf-8"), recoding("utf-8", "gbk"))
