"""The CPU time to import 50 made-up models of disentanglement_lib, and to rank them as one setting's seeds.

python benchmarks/trained.py
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "tools"))

from made_up_dlib import write_model

SEEDS = 50


def measure(name: str, *words: object) -> None:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "disweep", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{name:<40}{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:6.1f} CPU-s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "dlib"), Path(folder, "results")
        for seed in range(SEEDS):
            write_model(source / str(seed), {"model.random_seed": seed}, salt=str(seed))
        measure("import, one model", "import", source / "0", "dataset=sprites", "--out", Path(folder, "one"))
        measure(f"import, {SEEDS} models", "import", source, "dataset=sprites", "--out", out)
        measure(f"select, {SEEDS} seeds", "select", out)
        measure("select again", "select", out)


if __name__ == "__main__":
    main()
