"""The user's hooks: commands in Claude Code's shape, run at the events of a conversation."""

from handrail.core.hooks import Hook
from handrail.workspace.user_hooks.calls import AfterCall, BeforeCall
from handrail.workspace.user_hooks.running import Runner
from handrail.workspace.user_hooks.turns import AroundTurns, AtClose

__all__ = ["Runner", "around"]


def around(hooks: list[Hook], runner: Runner) -> list[Hook]:
    """`hooks`, with the user's in their places among them."""
    turns, gate = AroundTurns(runner), hooks.index(runner.gate)
    return [
        turns,
        *hooks[:gate],
        BeforeCall(runner),
        *hooks[gate:],
        AfterCall(runner),
        AtClose(runner, turns),
    ]
