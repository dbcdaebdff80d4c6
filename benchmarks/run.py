"""Print the table in docs/performance.md: .venv/bin/python benchmarks/run.py [overhead] [workspace] [network] [proof] [attempts] [shells]

It needs Linux, 3 GB of disk and an otherwise idle machine.
"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.project import CHECKOUT, install

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        installed = install(CHECKOUT, Path(folder))
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        print("| What | Measured | Limit |\n|---|---|---|")
        for group in sys.argv[1:] or ("overhead", "workspace", "network", "proof", "attempts", "shells"):
            for row in importlib.import_module(group).measure(installed):
                print(f"| {' | '.join(row)} |", flush=True)
