"""What the model is told when its work goes back to it."""

from collections.abc import Sequence

from handrail.core.events import CheckRun
from handrail.core.language import for_the_model
from handrail.text.lines import listed

LISTED = 20
ADVICE = "Fix the cause. If a failure has nothing to do with your change, leave it alone and say so."
ON_DOUBT = (
    "Put back what was taken out, and fix the code instead. If the task really calls for this, keep it and say why:"
    " the user will be asked to look."
)


def objection(failed: Sequence[CheckRun], doubted: Sequence[CheckRun]) -> str:
    parts = [*map(_failure, failed), *map(_doubt, doubted)]
    if failed:
        parts.append(ADVICE)
    if any(check.doubt != "no_tests" or check.look_at for check in doubted):
        parts.append(ON_DOUBT)
    return "\n\n".join(parts)


def _failure(check: CheckRun) -> str:
    name = f"The check `{check.command}`"
    if check.voided:
        return f"{name} does not count, since a job changed files while it ran. Wait for the job, or stop it."
    lines = [f"{name} failed."]
    if check.blocked:
        lines = [f"{name} was blocked by the sandbox; {check.blocked} would allow it."]
    if (tests := check.tests) and (tests.broken or tests.already_failing):
        places = {
            each.name: f"{each.name} ({each.place})" if each.place else each.name for each in tests.failures
        }
        if tests.broken:
            lines.append(f"Broken by your change: {_listed([places[name] for name in tests.broken])}")
        if tests.already_failing:
            lines.append(f"Already failing before this turn: {_listed(tests.already_failing)}")
    elif check.failed_before is not None:
        lines.append(f"It {'failed too' if check.failed_before else 'passed'} before this turn.")
    return "\n".join([*lines, check.output])


def _doubt(check: CheckRun) -> str:
    name, files = f"The check `{check.command}`", _listed(check.look_at)
    if check.doubt == "no_tests":
        return f"{name} ran no test, so it proves nothing. Make it run a test of your change, or say why it cannot."
    if check.doubt == "silenced" and check.tests and not check.tests.silenced:
        return f"{name} no longer runs some doctests of: {files}"
    if check.doubt == "silenced" and check.tests:
        return f"{name} no longer runs these tests, which fail on your code: {_listed(check.tests.silenced)}"
    return f"{name} fails as it was before this turn, and passes only with your changes to: {files}"


def _listed(names: Sequence[str]) -> str:
    with for_the_model():
        return listed(names, LISTED)
