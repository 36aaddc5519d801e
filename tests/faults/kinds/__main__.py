"""Write fixtures of format 2, with the answers of the model that was never saved.

    PYTHONPATH=tests/faults python -m kinds PREFIX [PREFIX ...]

Those that exist are never written again: later versions must open them.
"""

import json
import sys

from kinds import FORMAT_2, KINDS, answers

for kind, (make, _) in KINDS.items():
    path = FORMAT_2 / f"{kind}.rl"
    if kind.startswith(tuple(sys.argv[1:])) and not (path.exists() or kind.endswith("-sqlite")):
        (model := make()).save(path)
        path.with_suffix(".json").write_text(json.dumps(answers(kind, model).tolist()))
