"""What a failed request means, in any provider's words."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from handrail.core.advice import Advice, Remedy
from handrail.core.errors import ContextOverflow, ModelError, RequestRefused
from handrail.core.language import join_both, tr_both, tr_later
from handrail.llm.endpoint import Endpoint
from handrail.settings.providers import PROVIDERS

Kind = Literal[
    "transient",
    "rate_limit",
    "unreachable",
    "key",
    "client",
    "money",
    "overflow",
    "model",
    "protocol",
    "filtered",
    "pictures",
    "rejected",
]

# Left uncompiled, since most runs need none of them. A leading number is one of GLM's or MiniMax's codes.
RATE_LIMIT = (
    r"rate.?limit|allocated quota exceeded|too many requests|per min|throttl|resource.exhausted"
    r"|please wait before|^(1002|1302|1303|1305)\b"
)
ABOVE_THE_RATE_LIMIT = r"request too large.*\blimit:? \d+, requested"
OVERFLOW = (
    r"context.(length|window|size|limit)|maximum (prompt|context|allowed input) length|range of input length"
    r"|(prompt|input) (is )?too long|exceeded model token limit|token limit exceeded|token length too long"
    r"|reduce the length of the messages|request_too_large"
    r"|too many (input )?tokens|max_prompt_tokens|^1261\b"
)
THE_PROMPT = (
    r"prompt|input|context|message|(request|http) body|body exceeds|payload|输入|上下文|对话|消息|请求体"
)
TOO_MUCH = r"exceed|too (long|large|big)|(longer|larger) than|must be (less|<)|超[过出长限]|[过太][长大]"
ONE_PART = r"image|图[片像]|(string|array) too long"
"""Any other error that says `TOO_MUCH` of `THE_PROMPT` is an overflow too, unless it is about `ONE_PART`."""
WINDOW = (
    r"maximum (?:context|prompt) length is (\d+)|> (\d+) maximum|\[1, (\d+)\]|tokens allowed \((\d+)\)"
    r"|n_ctx (\d+)|token limit: (\d+)|model with (\d+) maximum|context length \((\d+)|\d+ \+ \d+ > (\d+)"
    r"|exceeds the limit of (\d+)|limit:? (\d+), requested|(?:input|context) length of (\d+)"
    r"|(?:model length|configured limit) of (\d+)|(?:max_seq_len|allowed length) \((\d+)"
    r"|(\d+) (?:input )?tokens per min"
)
PLAN_USED_UP = (
    r"^(1008|1113|1304|1308|1309|1310|2056)\b|exceeded_current_quota|(hour|week|month) allocated quota"
    r"|per-?day|套餐已到期|使用上限"
)
NO_MONEY = (
    r"insufficient.(quota|balance|credit)|credit.balance|spend.limit|usage limit|billing_error|arrearage"
    r"|余额不足|欠费"
)
FILTERED = (
    r"data_?inspection_?failed|inappropriate content|content exists risk|content.?filter"
    r"|content.(management.)?policy|considered high risk|new_sensitive|sensitive.?content|prohibited.content"
    r"|flagged (as|for|by)|usage policy|censorship|moderation|guardrail|(safety|security) (system|check|polic)"
    r"|(content|prompt|input).{0,50}(blocked|violat|unsafe|sensitive (word|info))"
    r"|敏感|涉敏|违规|违禁|不合规|法律法规|内容.{0,4}(审核|安全|风险)|^(1026|1027|1301)\b"
)
UNLISTED_CLIENT = r"only (available|supported) for.{0,20}coding (agents|tools)"
NEEDS_RESPONSES = (
    r"not (supported|accessible).*/chat/completions|(use|only supported in) (the )?/?(v1/)?responses"
    r"|chatcompletion operation does not work"
)
BAD_KEY = r"(invalid|incorrect).{0,3}(x-)?api.?key|api.?key.{0,12}(not valid|invalid)|authentication_"
NO_MODEL = r"model.{0,80}(not.found|not exist)|(unknown|invalid|no such) model|模型不存在"
NOT_IN_THE_PLAN = r"^1311\b"
TOO_MANY_PICTURES = (
    r"(at most|too many|more than|up to|number of|maximum of) (\d+ )?(input )?(image|media)|图片数量"
)
PERMANENT = (
    r"is not supported|requires --jinja|invalid_request|failed to parse tool call"
    r"|(load|decode|process|invalid).{0,20}image"
)
DELAY = (
    r"(?:retrydelay\W+|(?:retry|try again) (?:in|after) |请(?:在|于|等待)? ?)"
    r"(?:(\d+)m(?=\d))?(\d+(?:\.\d+)?) ?(ms|s|min|秒|分钟)"
)
SECONDS = {"ms": 0.001, "s": 1, "秒": 1, "min": 60, "分钟": 60}

OTHER_MODEL = (Remedy("model"),)
FILTER_REFUSES = tr_later(
    "The content filter of {host} refuses this, whatever is withheld: {said}. The cause is your last message or "
    "the instructions (AGENTS.md, skills). Reword it, or use another model."
)
CLIENT_REFUSED = tr_later(
    "{host} serves only the clients that it lists, and refused handrail: {said}. Use the provider's pay-as-you-go "
    "API instead."
)


class Fault(Exception):
    """One failed attempt. `wait` and `limit` are the delay and the window that the server named."""

    def __init__(
        self, kind: Kind, message: str, status: int = 0, wait: float | None = None, limit: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait, self.limit = kind, status, wait, limit
        self.after_output = False
        """Part of the reply had arrived."""

    @property
    def may_pass(self) -> bool:
        return self.kind in ("transient", "rate_limit", "unreachable")

    @property
    def is_refusal(self) -> bool:
        """Whether something in the request may be the cause."""
        return self.kind in ("filtered", "pictures", "rejected")

    def explained(self, endpoint: Endpoint) -> ModelError:
        """One line with the next step."""
        words = {"host": endpoint.host, "said": str(self).rstrip(".")}
        if self.kind == "overflow":
            cause = tr_both("The request does not fit the model's context window: {said}.", **words)
            return ContextOverflow(cause, self.limit)
        if self.kind == "filtered":
            return RequestRefused(tr_both(FILTER_REFUSES, **words))
        if self.is_refusal:
            return RequestRefused(tr_both("{host} rejected the request: {said}.", **words))
        return ModelError(_advice(self.kind, endpoint, words))


def fault_from(body: Any, status: int = 0, headers: Mapping[str, str] | None = None) -> Fault:
    """Classify an error body. `status` is 0 for an error that arrived inside a stream."""
    error, headers = _error_in(body), headers or {}
    message = _message(error)
    if is_page := message.lstrip().startswith("<"):
        message = re.sub(r"(?s)<(style|script).*?(</\1>|\Z)|<[^>]*>", " ", message[:20_000])
    message = " ".join(message[:2000].split())[:500] or tr_both("no reason given")
    code = error.get("code") or error.get("status_code")
    if not status and isinstance(code, int) and 400 <= code < 600:
        status = code
    if not code and (trailing := re.search(r"\((\d{4})\)$", message)):  # MiniMax, in the Messages protocol
        code = trailing[1]
    quotas = re.findall(r"quotaId\W+([\w-]+)", str(error.get("details")))  # Gemini
    words = f"{code or ''} {error.get('type') or ''} {message} {' '.join(quotas)}".strip().lower()
    words = re.sub(r"(?<=\d),(?=\d{3})", "", words)
    wait = retry_after(headers)
    if wait is None:
        wait = _delay_in(f"{error.get('details')} {_message(error)}"[:20_000].lower())
    named = re.search(WINDOW, f"{words} n_ctx {error.get('n_ctx')}")
    limit = int(next(filter(None, named.groups()))) if named else None
    kind = _named_kind(words) or _kind_by_status(status, words, wait, headers.get("x-should-retry"))
    if is_page and status == 403:  # a firewall, which judges the request's text and not its key
        kind = "rejected"
    if status:
        message = tr_both("{message} (HTTP {status})", message=message, status=status)
    return Fault(kind, message, status, wait, limit)


def unfinished(reason: object) -> Fault:
    """The fault for a finish reason that is not known to be good."""
    said = tr_both("the reply ended with {reason}", reason=reason or tr_both("no finish reason"))
    if reason == "model_context_window_exceeded":
        return Fault("overflow", said)
    if re.search(f"{FILTERED}|sensitive|safety|recitation|blocklist", str(reason)):
        return Fault("filtered", said)
    return Fault("transient", said)


def _named_kind(words: str) -> Kind | None:
    wordings: tuple[tuple[str, Kind], ...] = (
        (ABOVE_THE_RATE_LIMIT, "overflow"),
        (PLAN_USED_UP, "money"),
        (NOT_IN_THE_PLAN, "model"),
        (RATE_LIMIT, "rate_limit"),
        (NO_MONEY, "money"),
        (FILTERED, "filtered"),
        (UNLISTED_CLIENT, "client"),
        (NEEDS_RESPONSES, "protocol"),
        (TOO_MANY_PICTURES, "pictures"),
    )
    return next((kind for pattern, kind in wordings if re.search(pattern, words)), None)


def _kind_by_status(status: int, words: str, wait: float | None, should_retry: str | None) -> Kind:
    if status == 407:  # a proxy wants a login
        return "unreachable"
    if status == 402 and wait is None:
        return "money"
    if status == 429 and should_retry != "false" and not re.search(WINDOW, words):
        return "rate_limit"
    if status == 413 or re.search(OVERFLOW, words):
        return "overflow"
    if status in (401, 403) or re.search(BAD_KEY, words):
        return "key"
    if status < 500 and _says_too_much(words):
        return "overflow"
    if status == 404 or re.search(NO_MODEL, words):
        return "model"
    if should_retry in ("true", "false"):
        return "transient" if should_retry == "true" else "rejected"
    is_servers_fault = (status == 0 or status >= 500) and not re.search(PERMANENT, words)
    return "transient" if is_servers_fault or status in (402, 408, 409, 429) else "rejected"


def _says_too_much(words: str) -> bool:
    if re.search(ONE_PART, words) and "tokens" not in words:
        return False
    return bool(re.search(THE_PROMPT, words) and re.search(TOO_MUCH, words))


def _error_in(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body.get("base_resp") or body
    return body if isinstance(body, dict) else {"message": body}


def _message(error: dict[str, Any]) -> str:
    metadata = error.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None
    said = error.get("message") or error.get("msg") or error.get("status_msg")
    return " ".join(str(part) for part in (said, cause) if part)


def retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _delay_in(words: str) -> float | None:
    """A delay named in the body, plus a second: Gemini rounds it down."""
    if found := re.search(DELAY, words):
        minutes, amount, unit = found.groups()
        return 60 * int(minutes or 0) + float(amount) * SECONDS[unit] + 1
    return None


def _advice(kind: Kind, endpoint: Endpoint, words: Mapping[str, str]) -> str | Advice:
    match kind:
        case "key":
            return _key_advice(tr_both("{host} refused the key: {said}.", **words), endpoint)
        case "client":
            return tr_both(CLIENT_REFUSED, **words)
        case "money":
            return tr_both("{host} says that the balance or quota is used up: {said}. Top it up.", **words)
        case "protocol":
            cause = tr_both("{host} rejected the request: {said}.", **words)
            return Advice(cause, tr_both("Use --protocol responses."), (Remedy("protocol", "responses"),))
        case "model":
            cause = tr_both("{host} has no model {model} there: {said}.", model=endpoint.model, **words)
            return Advice(cause, tr_both("Check -m and --base-url."), OTHER_MODEL)
        case "unreachable":
            cause = tr_both("Cannot reach {host}: {said}. Check the server and any proxy.", **words)
            return Advice(cause, tr_both("--base-url sets the address."), OTHER_MODEL)
    cause = tr_both("{host} kept failing: {said}. Try again later.", **words)
    return Advice(cause, tr_both("-c goes on from here."), OTHER_MODEL)


def _key_advice(refusal: str, endpoint: Endpoint) -> Advice:
    """What to do about a refused key. The cause names its source, since no button sets a key."""
    sentences, how = [refusal, tr_both("Check the key in {key_source}.", key_source=endpoint.key_source)], ""
    others = [
        provider.name
        for provider in PROVIDERS.values()
        if provider.vendor == endpoint.vendor and provider != endpoint.provider
    ]
    if not endpoint.key:
        return Advice(
            join_both(" ", [refusal, tr_both("No key was sent: export HANDRAIL_API_KEY.")]), "", OTHER_MODEL
        )
    if "-plan" in endpoint.provider.name:
        sentences.append(tr_both("A plan may also refuse clients that it does not list."))
    if any(name.endswith("-cn") for name in (*others, endpoint.provider.name)):
        sentences.append(tr_both("A key works in one region or plan only."))
        how = tr_both("Try -m {names}.", names=", -m ".join(others))
    return Advice(join_both(" ", sentences), how, OTHER_MODEL)
