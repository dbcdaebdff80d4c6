"""Write the cases out for `handrail batch`: python evals/prepare.py DIR"""

import json
import sys
from pathlib import Path

from cases import HELD_OUT, TUNING, lay_out

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for half, cases in (("tuning", TUNING), ("held-out", HELD_OUT)):
        for case in cases:
            lay_out(case, folder / case.id)
        lines = [{"id": case.id, "repo": case.id, "task": case.task, "grade": case.grade} for case in cases]
        (folder / f"{half}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
