"""Prints a model's present rates. It runs as a child process, because the price data takes 90 MB."""

import json
import sys

from genai_prices import Usage, calc_price

PROMPT_SIZES = (1_000, 32_001, 128_001, 200_001, 272_001)
"""Where providers start to charge more."""


def rates(provider: str, model: str, size: int) -> list[float]:
    """Dollars a token for input, cache reads, cache writes and output, in a prompt of `size`."""

    def cost(**more: int) -> float:
        usage = Usage(input_tokens=size, **more)
        return float(calc_price(usage, model_ref=model, provider_id=provider).total_price) / size

    return [
        cost(),
        cost(cache_read_tokens=size),
        cost(cache_write_tokens=size),
        cost(output_tokens=size) - cost(),
    ]


if __name__ == "__main__":
    provider, model = sys.argv[1:]
    try:
        print(json.dumps([[size, rates(provider, model, size)] for size in PROMPT_SIZES]))
    except LookupError:
        print("[]")
