"""What is known of hosted models, by the start of their names. In each table the first match counts."""

import re
from collections.abc import Sequence
from typing import TypeVar, get_args

from handrail.settings.table import Effort

T = TypeVar("T")
EFFORTS: tuple[Effort, ...] = get_args(Effort)
LONG_WINDOW_SUFFIX = "[1m]"
OLDER_CLAUDE = r"claude-(3|(haiku|sonnet|opus)-4($|[-.][0-5]))"

# OpenAI's are the part that input may fill at the standard price.
_WINDOWS = (
    (r".*(\[1m\]|-1m\b)", 1_000_000),
    (OLDER_CLAUDE, 200_000),
    (r"claude-", 1_000_000),
    (r"gpt-4o|gpt-oss|gpt-5\.3$", 128_000),
    (r"gpt-4\.1", 1_000_000),
    (r"gpt-[5-9]", 272_000),
    (r"o[134]", 200_000),
    (r"deepseek-(flash|v[4-9])", 1_000_000),
    (r"qwen(3\.[7-9]|[4-9][.\d]*)-max|qwen(3\.[5-9]|[4-9][.\d]*|3-coder)-(plus|flash)", 1_000_000),
    (r"kimi-(k2\.|for-coding-highspeed)|k3-256k", 256_000),
    (r"(kimi-)?k[3-9]\b|kimi-for-coding", 1_000_000),
    (r"glm-5\.[2-9]", 1_000_000),
    (r"glm-(4\.7|5)", 200_000),
    (r"minimax-m2", 200_000),
    (r"minimax-m[3-9]|mimo-v2\.[6-9]|gemini-", 1_000_000),
)
_LONGEST_REPLIES = (
    (r"claude-3-[^7]", 8_192),
    (r"claude-opus-4($|[-.][0-2])", 32_000),
    (OLDER_CLAUDE, 64_000),
    (r"claude-|deepseek-(flash|v[4-9])|minimax-m", 128_000),
)
# "none high" is a switch with no levels, and "high" alone a model that always thinks.
_EFFORT_LEVELS = (
    (OLDER_CLAUDE, " ".join(EFFORTS)),
    (r"claude-(opus|sonnet)-4[-.]6", "none low medium high max"),
    (r"claude-(fable|opus-5[-.][5-9])", "low medium high xhigh max"),
    (r"claude-", "none low medium high xhigh max"),
    (r"gpt-5\.\d-pro", "medium high xhigh"),
    (r"gpt-5($|-)", "minimal low medium high"),
    (r"gpt-5\.1", "none low medium high"),
    (r"gpt-5\.[2-5]", "none low medium high xhigh"),
    (r"gpt-6\.\d-sol|gpt-.*-(astra|cyber)", "low medium high xhigh max"),
    (r"gpt-[5-9]", "none low medium high xhigh max"),
    (r"gemini-3(\.[1-6])?-flash", "minimal low medium high"),
    (r"gemini-2\.5-flash", "none low medium high"),
    (r"gemini-|gpt-oss|o[134]", "low medium high"),
    (r"deepseek-v4-pro|glm-5\.[12]", "none high max"),
    (r"deepseek-", "none low high max"),
    (r"kimi-(k2\.7|for-coding-highspeed)|minimax-m2", "high"),
    (r"(kimi-)?k[3-9]\b|kimi-for-coding|glm-5\.[3-9]", "low high max"),
    (r"qwen3\.[89]-(max|plus|flash)", "none low medium xhigh"),
    (r"qwen4", "none low high xhigh"),
    (r"minimax-m(3\.|[4-9])", "low medium high xhigh max"),
)
_TEXT_ONLY = r"deepseek-v4-pro|qwen3-coder|gpt-oss|minimax-m2"
_SMALL = r"(?<![a-z\d.])([0-4](\.\d+)?b|[1-9]\d\d?m)\b"


def is_named(model: str, pattern: str) -> bool:
    """Whether the name starts with `pattern`, once a gateway's or a cloud's prefix is taken off."""
    bare = re.sub(r"^([a-z-]+\.)+(?=[a-z])", "", model.rpartition("/")[2].lower())
    return bool(re.match(pattern, bare))


def window(model: str) -> int | None:
    return _look_up(_WINDOWS, model)


def longest_reply(model: str) -> int | None:
    return _look_up(_LONGEST_REPLIES, model)


def effort_levels(model: str) -> list[Effort]:
    """The levels that the model takes, lowest first. Empty when they are not known."""
    named = (_look_up(_EFFORT_LEVELS, model) or "").split()
    return [level for level in EFFORTS if level in named]


def nearest_effort(model: str, wanted: Effort) -> Effort:
    """The level closest to `wanted` that the model takes. Of two as close, the one nearer to high."""

    def distance(level: Effort) -> tuple[int, int, int]:
        rank = EFFORTS.index(level)
        return abs(rank - EFFORTS.index(wanted)), abs(rank - EFFORTS.index("high")), -rank

    return min(effort_levels(model), key=distance, default=wanted)


def is_text_only(model: str) -> bool:
    return is_named(model, _TEXT_ONLY)


def is_small(model: str) -> bool:
    """Whether the name says 4 billion parameters or fewer. `1m` is a window, not a size."""
    return bool(re.search(_SMALL, model, re.IGNORECASE))


def _look_up(table: Sequence[tuple[str, T]], model: str) -> T | None:
    return next((value for pattern, value in table if is_named(model, pattern)), None)
