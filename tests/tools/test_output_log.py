import resource

import pytest

from handrail.core.text import continued
from handrail.workspace.jobs.output import Capture, Live

LINES = b"a line of output\n" * 2000


def add_with_room_for(size, capture, data):
    """A limit on file size fails writes as a full disk does: first short, then with an error."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        capture.add(data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("more", [b"", LINES], ids=["at the end", "with room again later"])
def test_a_log_that_was_cut_is_not_called_whole(tmp_path, more):
    capture = Capture(log := tmp_path / "log", ["utf-8"])

    add_with_room_for(20_000, capture, LINES)
    capture.add(more)
    capture.close()

    assert "cut short after 20,000 bytes" in capture.everything() and "whole" not in capture.everything()
    assert log.read_bytes() == LINES[:20_000]


def test_a_log_that_could_not_be_made_is_not_named(tmp_path):
    capture = Capture(tmp_path / "absent/log", ["utf-8"])

    capture.add(LINES)

    assert "could not be saved" in capture.everything() and "absent" not in capture.everything()


@pytest.mark.parametrize(
    ("chunks", "shown"),
    [
        ([b"a\n1/3", b"\r2/3", b"\r3/3\n"], "a\n3/3\n"),
        ([b"1/3\r", b"2/3\r", b"3/3\r", b"\nb"], "3/3\nb"),
        ([b"\xe4\xb8", b"\xad\xe6\x96\x87"], "中文"),
        (["正在编译项目，请稍候\n".encode("gbk")], "正在编译项目，请稍候\n"),
    ],
)
def test_live_output_joins_up_as_a_terminal_would_show_it(chunks, shown):
    live, text = Live(()), ""
    for chunk in chunks:
        live.add(chunk)
        text = continued(text, live.take())

    assert text == shown
