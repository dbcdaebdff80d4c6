"""The providers that handrail knows by name: where they are, and which variables hold their keys."""

from typing import NamedTuple

from handrail.settings.table import Protocol


class Provider(NamedTuple):
    name: str
    vendor: str
    """Shared by a vendor's regions and plans. It decides the dialect, and which models there are."""
    base_url: str
    key_variables: tuple[str, ...] = ()
    model: str = ""
    """Used when none is named."""
    protocol: Protocol = "openai"
    url_variable: str = ""
    price_list: str = ""
    """Its id in genai-prices. Plans have none, because they are not billed by the token."""
    model_variable: str = ""
    """Names the model at the address in `url_variable`."""


TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
"""Sent as a bearer token, where the Messages API otherwise takes `x-api-key`."""

_DEEPSEEK = Provider(
    "deepseek", "deepseek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "deepseek-flash"
)._replace(price_list="deepseek")
_MINIMAX = Provider(
    "minimax", "minimax", "https://api.minimax.io/anthropic", ("MINIMAX_API_KEY",), "MiniMax-M3", "anthropic"
)._replace(price_list="minimax")
_XIAOMI = Provider("xiaomi", "xiaomi", "https://api.xiaomimimo.com/v1", ("XIAOMI_API_KEY",), "mimo-v2.6-pro")
_QWEN_KEY, _QWEN_PLAN_KEY = ("DASHSCOPE_API_KEY",), ("BAILIAN_CODING_PLAN_API_KEY",)
_KIMI_KEY = ("MOONSHOT_API_KEY",)
_GLM_KEY, _GLM_CHINA_KEY = ("ZAI_API_KEY",), ("ZHIPUAI_API_KEY", "ZAI_API_KEY")

# With no model named, the first provider whose key is set is used.
_TABLE = (
    _DEEPSEEK._replace(url_variable="DEEPSEEK_BASE_URL"),
    _DEEPSEEK._replace(
        name="deepseek-anthropic", base_url="https://api.deepseek.com/anthropic", protocol="anthropic"
    ),
    Provider(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com",
        (TOKEN_VARIABLE, "ANTHROPIC_API_KEY"),
        "claude-sonnet-5-5",
        protocol="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        price_list="anthropic",
        model_variable="ANTHROPIC_MODEL",
    ),
    Provider(
        "openai",
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "gpt-6.2-sol",
        protocol="responses",
        url_variable="OPENAI_BASE_URL",
        price_list="openai",
        model_variable="OPENAI_MODEL",
    ),
    Provider(
        "qwen", "qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", _QWEN_KEY, "qwen3.8-max"
    ),
    Provider(
        "qwen-cn", "qwen", "https://dashscope.aliyuncs.com/compatible-mode/v1", _QWEN_KEY, "qwen3.8-max"
    ),
    Provider(
        "qwen-plan",
        "qwen",
        "https://coding-intl.dashscope.aliyuncs.com/v1",
        _QWEN_PLAN_KEY,
        "qwen3-coder-plus",
    ),
    Provider(
        "qwen-plan-cn", "qwen", "https://coding.dashscope.aliyuncs.com/v1", _QWEN_PLAN_KEY, "qwen3-coder-plus"
    ),
    Provider(
        "qwen-token-plan",
        "qwen",
        "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1",
        ("QWEN_TOKEN_PLAN_API_KEY",),
        "qwen3.8-max",
    ),
    Provider(
        "qwen-token-plan-cn",
        "qwen",
        "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1",
        ("QWEN_TOKEN_PLAN_CN_API_KEY",),
        "qwen3.8-max",
    ),
    Provider("kimi", "kimi", "https://api.moonshot.ai/v1", _KIMI_KEY, "kimi-k3", price_list="moonshotai"),
    Provider("kimi-cn", "kimi", "https://api.moonshot.cn/v1", _KIMI_KEY, "kimi-k3", price_list="moonshotai"),
    Provider("kimi-plan", "kimi", "https://api.kimi.com/coding/v1", ("KIMI_API_KEY",), "kimi-for-coding"),
    Provider("glm", "glm", "https://api.z.ai/api/paas/v4", _GLM_KEY, "glm-5.4", price_list="zai"),
    Provider(
        "glm-cn",
        "glm",
        "https://open.bigmodel.cn/api/paas/v4",
        _GLM_CHINA_KEY,
        "glm-5.4",
        price_list="zhipuai",
    ),
    Provider("glm-plan", "glm", "https://api.z.ai/api/coding/paas/v4", _GLM_KEY, "glm-5.4"),
    Provider("glm-plan-cn", "glm", "https://open.bigmodel.cn/api/coding/paas/v4", _GLM_CHINA_KEY, "glm-5.4"),
    _MINIMAX,
    _MINIMAX._replace(
        name="minimax-cn",
        base_url="https://api.minimaxi.com/anthropic",
        key_variables=("MINIMAX_CN_API_KEY", "MINIMAX_API_KEY"),
    ),
    _XIAOMI,
    _XIAOMI._replace(
        name="xiaomi-plan",
        base_url="https://token-plan-sgp.xiaomimimo.com/v1",
        key_variables=("XIAOMI_TOKEN_PLAN_SGP_API_KEY",),
    ),
    _XIAOMI._replace(
        name="xiaomi-plan-cn",
        base_url="https://token-plan-cn.xiaomimimo.com/v1",
        key_variables=("XIAOMI_TOKEN_PLAN_CN_API_KEY",),
    ),
    Provider(
        "openrouter",
        "openrouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "anthropic/claude-sonnet-5.5",
        price_list="openrouter",
    ),
    Provider(
        "gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY",),
        "gemini-3.8-flash",
        price_list="google",
    ),
    Provider("ollama", "ollama", "http://localhost:11434", protocol="ollama", url_variable="OLLAMA_HOST"),
    Provider("ollama-cloud", "ollama", "https://ollama.com", ("OLLAMA_API_KEY",), "gpt-oss:120b", "ollama"),
)
PROVIDERS = {provider.name: provider for provider in _TABLE}

KEY_VARIABLES = frozenset(variable for provider in _TABLE for variable in provider.key_variables)
PROVIDER_VARIABLES = KEY_VARIABLES | {
    variable
    for provider in _TABLE
    for variable in (provider.url_variable, provider.model_variable)
    if variable
}
