"""What a reply cost."""

import asyncio

from handrail.core.messages import Usage
from handrail.llm.endpoint import Endpoint


class Prices:
    """The price in the settings, or else the one that `genai-prices` lists."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._is_listed = bool(endpoint.provider.price_list) and not endpoint.price
        self._loading: asyncio.Future[float | None] | None = None

    @property
    def are_known(self) -> bool:
        return self._cost(Usage(1), 0) is not None

    def preload(self) -> None:
        """Start on the list's slow import, so that it is done by the time the reply is."""
        if self._is_listed and self._loading is None:
            self._loading = asyncio.get_running_loop().run_in_executor(None, self._cost, Usage(1), 0)

    async def cost(self, usage: Usage, cache_writes: int) -> float | None:
        """In dollars, or None when the price is unknown."""
        if self._is_listed:
            return await asyncio.to_thread(self._cost, usage, cache_writes)
        return self._cost(usage, cache_writes)

    def _cost(self, usage: Usage, cache_writes: int) -> float | None:
        if price := self._endpoint.price:
            cached = price.input if price.cached is None else price.cached
            fresh = usage.input_tokens - usage.cached_tokens
            return (
                fresh * price.input + usage.cached_tokens * cached + usage.output_tokens * price.output
            ) / 1e6
        if not self._is_listed:
            return None
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, usage.cached_tokens + cache_writes),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=cache_writes,
            output_tokens=usage.output_tokens,
        )
        try:
            found = genai_prices.calc_price(
                counts, model_ref=self._endpoint.model, provider_id=self._endpoint.provider.price_list
            )
        except LookupError:
            return None
        return float(found.total_price)
