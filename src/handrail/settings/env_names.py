"""What `.env` files are called."""

import re

ENV_NAME = re.compile(r"\.env([._-].+)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars", re.IGNORECASE)
SAMPLE_NAME = re.compile(r"(?<![^\W_])(example|sample|template|dist|defaults)(?![^\W_])", re.IGNORECASE)


def is_env_name(name: str) -> bool:
    """Whether it is the name of a `.env` file, and not of a sample such as `.env.example`."""
    return bool(ENV_NAME.fullmatch(name)) and not SAMPLE_NAME.search(name)
