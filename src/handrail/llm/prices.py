"""What a reply cost."""

import contextlib
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec

from handrail.core.messages import Usage
from handrail.llm.endpoint import Endpoint
from handrail.settings.storage import write_private

Tiers = list[tuple[int, tuple[float, float, float, float]]]
PERIOD_SECONDS = 1800  # off-peak rates start and end on the half hour


class Prices:
    def __init__(self, endpoint: Endpoint, home: Path) -> None:
        self._endpoint = endpoint
        self._file = home / "prices.json"
        self._known: dict[str, Tiers] = {}
        self._lock = threading.Lock()

    @property
    def needs_lookup(self) -> bool:
        return (
            bool(self._endpoint.provider.price_list)
            and not self._endpoint.price
            and self._key not in self._known
        )

    def tiers(self) -> Tiers:
        """Empty when the price is unknown. It blocks for about a second if it `needs_lookup`."""
        if price := self._endpoint.price:
            cached = price.input if price.cached is None else price.cached
            return [(0, (price.input / 1e6, cached / 1e6, price.input / 1e6, price.output / 1e6))]
        with self._lock:
            key = self._key
            if self.needs_lookup:
                self._known = self._look_up(key)
            return self._known.get(key, [])

    def cost(self, usage: Usage, cache_writes: int) -> float | None:
        if not (tiers := self.tiers()):
            return None
        rates = next((rates for size, rates in reversed(tiers) if size <= usage.input_tokens), tiers[0][1])
        fresh = usage.input_tokens - usage.cached_tokens - cache_writes
        counts = (fresh, usage.cached_tokens, cache_writes, usage.output_tokens)
        return sum(rate * count for rate, count in zip(rates, counts, strict=True))

    @property
    def _key(self) -> str:
        return f"{self._endpoint.name}@{int(time.time() // PERIOD_SECONDS)}"

    def _look_up(self, key: str) -> dict[str, Tiers]:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if key in (stored := msgspec.json.decode(self._file.read_bytes(), type=dict[str, Tiers])):
                return stored
        script = Path(__file__).with_name("price_list.py")
        command = [
            sys.executable,
            "-P",
            str(script),
            self._endpoint.provider.price_list,
            self._endpoint.model,
        ]
        listed = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
        )
        found = {key: msgspec.json.decode(listed.stdout or b"[]", type=Tiers)}
        with contextlib.suppress(OSError):
            write_private(self._file, msgspec.json.encode(found))
        return found
