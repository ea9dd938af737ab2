"""Times the commands that don't train, on a study of 10,000 results."""

import os
import tempfile
from pathlib import Path
from statistics import median

from bdx.core.catalogue import read_catalogue
from bdx.store import queue
from bdx.store.database import Database

from .scale import timed
from .sleeper import blank_result

COMMANDS = ("--help", "status", "report", "report --details", "report --format json", "data list", "models")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(BDX_DATABASE=str(Path(folder, "bdx.db")), BDX_CACHE=folder, BDX_BROKER="")
        models = list(read_catalogue().values())[:10]
        submit = f"submit --dataset simulated {' '.join(f'--model {m.name}' for m in models)} --folds 1000 --detach"
        print(f"bdx submit --detach: {timed(submit):.2f} s")
        claimant = queue.Claimant(name="benchmark", models=[model.digest for model in models], lease=60, capacity=20)
        with Database.open(os.environ["BDX_DATABASE"]) as study:
            while pack := queue.claim(study, claimant):
                for job in pack.jobs:
                    queue.commit(study, job.ticket, blank_result(0), {"weights": b""})
        for command in COMMANDS:
            print(f"bdx {command}: {median(timed(command) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    main()
