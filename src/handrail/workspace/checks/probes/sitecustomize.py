"""Loaded by every Python that a check starts. It makes its runners report each test, and keeps a copy to its own code.

It runs in the project's Python, of any version 3, and so uses nothing of handrail's.
"""
# mypy: ignore-errors

import atexit
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def report_results(runner):
    """Wrap unittest's text runner, which Django and most other front ends use too."""
    run = runner.TextTestRunner.run

    def reporting_run(self, suite):
        if "PYTEST_CURRENT_TEST" in os.environ or not os.environ.get("HANDRAIL_REPORTS"):
            return run(self, suite)  # a test is running tests of its own
        import json

        folder, make_result, rows = os.environ.pop("HANDRAIL_REPORTS"), self._makeResult, []

        def record(result, method, outcome):
            add = getattr(result, method)

            def recording(test, *details):
                if method != "addSubTest" or details[-1]:
                    rows.append(row_of(getattr(test, "test_case", test), outcome, details))
                return add(test, *details)

            setattr(result, method, recording)

        def recording_result():
            result = make_result()
            for method, outcome in dict(OUTCOMES, addSubTest="failed").items():
                record(result, method, outcome)
            return result

        self._makeResult, self.failfast = recording_result, False
        note_start(folder)
        try:
            return run(self, suite)
        finally:
            self._makeResult, os.environ["HANDRAIL_REPORTS"] = make_result, folder
            with open(os.path.join(folder, os.urandom(6).hex() + ".unittest"), "w") as file:
                json.dump(rows, file)

    runner.TextTestRunner.run = reporting_run


def run_to_the_end(plugin):
    """Add a hook to a plugin of pytest's. With `-x`, one failure would hide what became of the tests after it."""

    def pytest_cmdline_main(config):
        report = config.option.xmlpath or ""
        if report.endswith(".pytest") and "PYTEST_CURRENT_TEST" not in os.environ:
            config.option.maxfail = 0
            note_start(os.path.dirname(report))

    plugin.pytest_cmdline_main = pytest_cmdline_main


def note_start(folder):
    if os.access(folder, os.W_OK):
        open(os.path.join(folder, "started"), "w").close()


def row_of(test, outcome, details):
    file, line = getattr(sys.modules.get(type(test).__module__), "__file__", ""), 0
    trace = details[-1][2] if details and isinstance(details[-1], tuple) else None
    while trace:
        if trace.tb_frame.f_code.co_filename == file:
            line = trace.tb_lineno
        trace = trace.tb_next
    return {"id": test.id(), "outcome": outcome, "file": file or "", "line": line}


class RunnerWatcher:
    """An import hook, since importing unittest in every process would slow them all."""

    def find_spec(self, name, path, target=None):
        wrap = {"unittest.runner": report_results, "_pytest.junitxml": run_to_the_end}.get(name)
        if not wrap:
            return None
        import importlib.machinery

        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_wrap(module):
                execute(module)
                wrap(module)

            spec.loader.exec_module = execute_and_wrap
        return spec


def keep_to_copy(original, copy):
    """Point an editable install at the copy, and leave word if code still came from the original."""

    def is_original(path):
        return (str(path) + "/").startswith(original + "/") and "site-packages" not in str(path)

    def moved(path):
        return copy + path[len(original) :] if is_original(path) else path

    def look_for_strays():
        files = [getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())]
        if any(is_original(file) and not file.startswith(sys.prefix) for file in files):
            open(os.path.join(os.path.dirname(HERE), "strayed"), "w").close()

    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):  # setuptools' finder
            module.MAPPING.update({package: moved(path) for package, path in module.MAPPING.items()})
    atexit.register(look_for_strays)


def load_shadowed():
    """Run the `sitecustomize` that this one hides, if there is one."""
    own = sys.modules.pop("sitecustomize")
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = own


if __name__ == "sitecustomize":
    os.environ["HANDRAIL_PID"] = str(os.getpid())
    sys.meta_path.insert(0, RunnerWatcher())
    for folder in os.environ.get("HANDRAIL_ORIGINAL", "").splitlines():
        keep_to_copy(folder, os.environ["HANDRAIL_COPY"])
    load_shadowed()
