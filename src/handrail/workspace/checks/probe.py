"""Getting a report out of whichever runners a check starts, however many scripts lie between.

The command stays as it is. Variables and a few stand-ins on PATH ask each runner to write its report to one folder.
"""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from handrail.settings.temporary import remove_tree
from handrail.workspace.checks import reports
from handrail.workspace.checks.reports import Case

PROBES = Path(__file__).with_name("probes")
# pytest expands these itself: each run gets a file of its own, and one that a test starts gets another name.
PYTEST_REPORT = "$HANDRAIL_PID.$PYTEST_CURRENT_TEST.pytest"
OWN_RUN = re.compile(r"[^.]+\.(\$PYTEST_CURRENT_TEST\.pytest|\w+)")
REPORT_NOTE = re.compile(
    r"(?m)^(-+ generated xml file:|Test results written to|JSON report written to).*\.(pytest|jest)\b.*\n?"
)
NAMED_XML = re.compile(r"[^\s='\"]+\.xml\b")


class Probe:
    """One run of a check. `folder` is emptied, and must be one that commands can write to."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reports = folder / "reports"
        if folder.is_dir() and not folder.is_symlink():
            remove_tree(folder)
        else:  # a command may have left a link here, which would lead these writes out of the sandbox
            folder.unlink(missing_ok=True)
        self._reports.mkdir(parents=True)
        (folder / "bin").mkdir()
        shutil.copytree(PROBES, folder / "probes", ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "probes/shim").chmod(0o755)

    def wrap(self, command: str, definition: str, junit: Sequence[str]) -> str:
        """The script that runs `command`, and then collects the JUnit files that it wrote."""
        shimmed = "node go cargo python python3 pytest" if "PYTHONPATH" in definition else "node go cargo"
        folder, probes = shlex.quote(str(self._folder)), str(self._folder / "probes")
        pytest = [
            "--continue-on-collection-errors",
            "-o",
            "junit_family=xunit1",
            f"--junitxml={self._reports / PYTEST_REPORT}",
        ]
        preload = f'--require "{probes}/preload.cjs"'
        steps = [
            f"for name in {shimmed}",
            f"do command -v $name >/dev/null && ln -s ../probes/shim {folder}/bin/$name; done",
            f'export HANDRAIL_REPORTS={folder}/reports PATH={folder}/bin:"$PATH"',
            f'export PYTHONPATH={folder}/probes"${{PYTHONPATH:+:$PYTHONPATH}}"',
            f'export NODE_OPTIONS="$NODE_OPTIONS "{shlex.quote(preload)}',
            "unset name PYTEST_CURRENT_TEST",
        ]
        if "no:junitxml" not in definition:
            steps.append(f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS "{shlex.quote(shlex.join(pytest))}')
        if not (patterns := [*junit, *NAMED_XML.findall(definition)]):
            return "; ".join([*steps, command])
        globs = " ".join(re.sub(r"[^*?]+", lambda part: shlex.quote(part[0]), each) for each in patterns)
        return (
            f"{'; '.join(steps)}; (eval {shlex.quote(command)}); code=$? count=0; shopt -s globstar 2>/dev/null\n"
            f'for file in {globs}; do [ -f "$file" ] &&'
            f' [ ! {folder}/bin -nt "$file" ] && cp -- "$file" {folder}/reports/$((count += 1)).xml; done; exit $code'
        )

    @property
    def has_strayed(self) -> bool:
        """Whether a run in a copy loaded code from the original."""
        return (self._folder / "strayed").exists()

    def cases(self, root: Path, output: str, has_passed: bool) -> list[Case] | None:
        """Each test's outcome, or None if no runner that we know ran. A test that ran twice counts as it ended."""
        files = [each for each in self._reports.iterdir() if OWN_RUN.fullmatch(each.name)]
        files = [each for each in files if each.is_file() and not each.is_symlink()]
        files.sort(key=lambda each: each.stat().st_mtime_ns)
        found = [reports.read(file, root) for file in files if file.suffix != ".xml"]
        if all(each is None for each in found):  # else the named files tell of the same tests again
            found = [reports.read(file, root) for file in files if file.suffix == ".xml"]
            found.append(reports.read_output(output))
        was_cut_short = has_passed and (self._reports / "started").exists()  # as by `exit(0)` in the code
        if all(each is None for each in found) and not was_cut_short:
            return None
        if not any(found) and reports.SOME_TESTS.search(output):  # another runner had the tests
            return None
        return list({case.name: case for cases in found for case in cases or ()}.values())

    def tidy(self, output: str) -> str:
        """The output without the runners' remarks on our reports."""
        return REPORT_NOTE.sub("", output).strip("\n")
