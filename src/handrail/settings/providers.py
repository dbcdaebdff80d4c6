"""The providers that handrail knows by name: where they are, and which variables hold their keys."""

from typing import Any, NamedTuple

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

    def at(self, name: str, base_url: str, *key_variables: str, **changes: Any) -> "Provider":
        """This vendor in one region or plan, with its usual key variables unless others are given."""
        keys = key_variables or self.key_variables
        return self._replace(name=name, base_url=base_url, key_variables=keys, **changes)


TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
"""Sent as a bearer token, where the Messages API otherwise takes `x-api-key`."""

_DEEPSEEK = Provider("", "deepseek", "", ("DEEPSEEK_API_KEY",), "deepseek-flash", price_list="deepseek")
_QWEN = Provider("", "qwen", "", ("DASHSCOPE_API_KEY",), "qwen3.8-max")
_QWEN_PLAN = Provider("", "qwen", "", ("BAILIAN_CODING_PLAN_API_KEY",), "qwen3-coder-plus")
_KIMI = Provider("", "kimi", "", ("MOONSHOT_API_KEY",), "kimi-k3", price_list="moonshotai")
_GLM = Provider("", "glm", "", ("ZAI_API_KEY",), "glm-5.4")
_GLM_CHINA = Provider("", "glm", "", ("ZHIPUAI_API_KEY", "ZAI_API_KEY"), "glm-5.4")
_MINIMAX = Provider("", "minimax", "", ("MINIMAX_API_KEY",), "MiniMax-M3", "anthropic", price_list="minimax")
_XIAOMI = Provider("", "xiaomi", "", ("XIAOMI_API_KEY",), "mimo-v2.6-pro")

# With no model named, the first provider whose key is set is used.
_TABLE = (
    _DEEPSEEK.at("deepseek", "https://api.deepseek.com", url_variable="DEEPSEEK_BASE_URL"),
    _DEEPSEEK.at("deepseek-anthropic", "https://api.deepseek.com/anthropic", protocol="anthropic"),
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
    _QWEN.at("qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
    _QWEN.at("qwen-cn", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
    _QWEN_PLAN.at("qwen-plan", "https://coding-intl.dashscope.aliyuncs.com/v1"),
    _QWEN_PLAN.at("qwen-plan-cn", "https://coding.dashscope.aliyuncs.com/v1"),
    _QWEN.at(
        "qwen-token-plan",
        "https://token-plan.maas.qwencloudapi.com/compatible-mode/v1",
        "QWEN_TOKEN_PLAN_API_KEY",
    ),
    _QWEN.at(
        "qwen-token-plan-cn",
        "https://token-plan.maas.qianwenaiapi.com/compatible-mode/v1",
        "QWEN_TOKEN_PLAN_CN_API_KEY",
    ),
    _KIMI.at("kimi", "https://api.moonshot.ai/v1"),
    _KIMI.at("kimi-cn", "https://api.moonshot.cn/v1"),
    Provider("kimi-plan", "kimi", "https://api.kimi.com/coding/v1", ("KIMI_API_KEY",), "kimi-for-coding"),
    _GLM.at("glm", "https://api.z.ai/api/paas/v4", price_list="zai"),
    _GLM_CHINA.at("glm-cn", "https://open.bigmodel.cn/api/paas/v4", price_list="zhipuai"),
    _GLM.at("glm-plan", "https://api.z.ai/api/coding/paas/v4"),
    _GLM_CHINA.at("glm-plan-cn", "https://open.bigmodel.cn/api/coding/paas/v4"),
    _MINIMAX.at("minimax", "https://api.minimax.io/anthropic"),
    _MINIMAX.at("minimax-cn", "https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY", "MINIMAX_API_KEY"),
    _XIAOMI.at("xiaomi", "https://api.xiaomimimo.com/v1"),
    _XIAOMI.at("xiaomi-plan", "https://token-plan-sgp.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_SGP_API_KEY"),
    _XIAOMI.at("xiaomi-plan-cn", "https://token-plan-cn.xiaomimimo.com/v1", "XIAOMI_TOKEN_PLAN_CN_API_KEY"),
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
