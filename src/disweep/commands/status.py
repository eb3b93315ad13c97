"""Count a sweep's done, running, queued, failed, diverged and missing runs, and say why runs failed.

example:
  disweep status results
"""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments on `parser`."""
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"), help="default: results")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: argparse.Namespace) -> int:
    """Run the command with the parsed `arguments`, and return its exit status."""
    from disweep.sweep import status

    report = status.gather(arguments.results)
    print(json.dumps(report, indent=1) if arguments.json else status.as_text(report))
    return 0
