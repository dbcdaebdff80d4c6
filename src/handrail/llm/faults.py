"""What a failed request means, in any provider's words."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from handrail.core.errors import ContextOverflow, ModelError
from handrail.llm.endpoint import Endpoint
from handrail.settings.providers import PROVIDERS

Kind = Literal["passing", "key", "money", "overflow", "model", "unreachable", "rejected"]

# Left uncompiled, since most runs need none of them.
RATE_LIMIT = r"rate.?limit|allocated quota exceeded|too many requests|tokens per min|throttl"
OVERFLOW = (
    r"context.(length|window|size|limit)|maximum (prompt|context) length|prompt (is )?too long"
    r"|range of input length|exceeded model token limit|token length too long|prompt exceeds max length"
    r"|input token count.*exceeds|reduce the length of the messages|too large for model with"
    r"|request_too_large|^1261\b"
)
WINDOW = (
    r"maximum (?:context|prompt) length is (\d+)|> (\d+) maximum|\[1, (\d+)\]|tokens allowed \((\d+)\)"
    r"|n_ctx (\d+)|token limit: (\d+)|model with (\d+) maximum|context length \((\d+)|\d+ \+ \d+ > (\d+)"
)
NO_MONEY = (
    r"insufficient.(quota|balance|credit)|credit.balance|spend.limit|usage limit|billing_error|arrearage"
    r"|exceeded_current_quota|余额不足|欠费|^(1113|1308)\b"
)
BAD_KEY = r"(invalid|incorrect).{0,3}(x-)?api.?key|api.?key.{0,12}(not valid|invalid)|authentication_"
NO_MODEL = r"model.{0,80}(not.found|not exist)|(unknown|invalid|no such) model|模型不存在"
PERMANENT = r"is not supported|requires --jinja|invalid_request|failed to parse tool call"


class Fault(Exception):
    """One failed attempt."""

    def __init__(
        self, kind: Kind, message: str, status: int = 0, wait: float | None = None, limit: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait, self.limit = kind, status, wait, limit

    def explained(self, endpoint: Endpoint) -> ModelError:
        """One line with the next step."""
        said, host = str(self).rstrip("."), endpoint.host
        match self.kind:
            case "overflow":
                return ContextOverflow(
                    f"The request does not fit the model's context window: {said}.", self.limit
                )
            case "key":
                return ModelError(f"{host} refused the key: {said}. {_key_advice(endpoint)}")
            case "money":
                return ModelError(f"{host} says that the balance or quota is used up: {said}. Top it up.")
            case "model":
                return ModelError(
                    f"{host} has no model {endpoint.model} there: {said}. Check -m and --base-url."
                )
            case "unreachable":
                return ModelError(f"Cannot reach {host}: {said}. Check the server, --base-url and any proxy.")
            case "passing":
                return ModelError(f"{host} kept failing: {said}. Try again later; -c goes on from here.")
        return ModelError(f"{host} rejected the request: {said}.")


def fault_from(body: Any, status: int = 0, headers: Mapping[str, str] | None = None) -> Fault:
    """`status` is 0 for an error that arrived inside a stream."""
    error = _error_in(body)
    message = " ".join(re.sub(r"<[^>]*>", " ", _message(error)[:2000]).split())[:500] or "no reason given"
    code = error.get("code")
    status = status or (code if isinstance(code, int) and 400 <= code < 600 else 0)
    words = f"{code or ''} {error.get('type') or ''} {message}".strip().lower()
    wait = _retry_after(headers or {})
    named = re.search(WINDOW, f"{words} n_ctx {error.get('n_ctx')}")
    limit = int(next(filter(None, named.groups()))) if named else None
    shown = f"{message} (HTTP {status})" if status else message
    return Fault(
        _kind(status, words, wait, (headers or {}).get("x-should-retry")), shown, status, wait, limit
    )


def _kind(status: int, words: str, wait: float | None, should_retry: str | None) -> Kind:
    if re.search(RATE_LIMIT, words) and not re.search(r"^(1113|1308)\b|exceeded_current_quota", words):
        return "passing"
    if re.search(NO_MONEY, words) or (status == 402 and wait is None):
        return "money"
    if status == 413 or re.search(OVERFLOW, words):
        return "overflow"
    if status in (401, 403) or re.search(BAD_KEY, words):
        return "key"
    if status == 404 or re.search(NO_MODEL, words):
        return "model"
    is_passing = status in (402, 408, 409, 429) or (
        (status == 0 or status >= 500) and not re.search(PERMANENT, words)
    )
    return "passing" if should_retry == "true" or (is_passing and should_retry != "false") else "rejected"


def _error_in(body: Any) -> dict[str, Any]:
    body = body[0] if isinstance(body, list) and body else body
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    return body if isinstance(body, dict) else {"message": body}


def _message(error: dict[str, Any]) -> str:
    metadata = error.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None
    return " ".join(str(part) for part in (error.get("message") or error.get("msg"), cause) if part)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _key_advice(endpoint: Endpoint) -> str:
    if not endpoint.key:
        return "No key was sent: export HANDRAIL_API_KEY."
    others = [
        provider.name
        for provider in PROVIDERS.values()
        if provider.vendor == endpoint.vendor in ("qwen", "kimi", "glm") and provider != endpoint.provider
    ]
    regions = f" A key works in one region or plan only: try -m {', -m '.join(others)}." if others else ""
    return f"Check the key in {endpoint.key_source}.{regions}"
