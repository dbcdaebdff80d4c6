"""The model's checklist, which the user sees."""

from collections.abc import Sequence

from handrail.core.errors import ToolError
from handrail.core.events import Event, PlanItem, Planned
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.tools import Effect, Invocation, Tool, tool_from

MAX_ITEMS = 30
MAX_ITEM_CHARACTERS = 300


class PlanTool(Hook):
    def __init__(self) -> None:
        self._items: tuple[PlanItem, ...] = ()

    def tools(self) -> list[Tool]:
        return [tool_from(self.plan, Effect.READ)]

    async def plan(self, invocation: Invocation, items: list[PlanItem]) -> str:
        """Show the user a short checklist for work of 3+ steps. Send the whole list on each update."""
        steps = tuple(PlanItem(" ".join(item.text.split()), item.status) for item in items)
        if len(steps) > MAX_ITEMS or not all(0 < len(step.text) <= MAX_ITEM_CHARACTERS for step in steps):
            raise ToolError(
                tr_both(
                    "A plan has up to {max_items} items of 1 to {max_item_characters} characters.",
                    max_items=MAX_ITEMS,
                    max_item_characters=MAX_ITEM_CHARACTERS,
                )
            )
        self._items = steps
        invocation.emit(Planned(steps))
        return f"Plan shown: {sum(step.status == 'done' for step in steps)} of {len(steps)} done."

    def restore(self, events: Sequence[Event]) -> None:
        self._items = next((event.items for event in reversed(events) if isinstance(event, Planned)), ())

    def pinned_notes(self) -> Sequence[str]:
        lines = [f"- [{item.status}] {item.text}" for item in self._items]
        return ["\n".join(["Your plan:", *lines])] if lines else ()
