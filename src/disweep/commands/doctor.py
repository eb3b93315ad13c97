"""Find what would go wrong in a launch, before making it. Give it the launch's own overrides.

The doctor checks the disk, the data, the GPU and its driver, and makes one tiny run of each model from start
to end. It gives the hours for each seed, and the best runs_at_once. With cluster=slurm it does so in one job,
which also tests locks between nodes, the requeue and the queue's limits. It keeps no run.
The exit status is 1 if it finds a problem.

examples:
  disweep doctor study=paper cluster=slurm cluster.partition=gpu out=/shared/me/results
  disweep doctor dataset=cars3d
"""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments on `parser`."""
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for `disweep run`")
    parser.add_argument("-m", "--multirun", action="store_true", help="as for `disweep run`")
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="as for `disweep run`")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="as for `disweep run`")
    parser.add_argument(
        "--patience", type=int, default=300, metavar="SECONDS", help="for the job to start; default: 300"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: argparse.Namespace) -> int:
    """Run the command with the parsed `arguments`, and return its exit status."""
    from disweep.common.text import counted
    from disweep.results.records import FORMAT
    from disweep.sweep.doctor import checks
    from disweep.sweep.planning import plan

    given = arguments.overrides, arguments.config_dir, arguments.config_name
    findings = []
    for finding in checks.examine(plan.jobs_of(*given, multirun=arguments.multirun), arguments.patience):
        findings.append(finding)
        if not arguments.json:
            print(checks.as_text(finding), flush=True)
    problems, warnings = (
        sum(each.verdict == verdict for each in findings) for verdict in ("problem", "warning")
    )
    if arguments.json:
        listed = [finding._asdict() for finding in findings]
        print(json.dumps({"format": FORMAT, "problems": problems, "findings": listed}, indent=1))
    else:
        print(f"\n{counted(problems, 'problem')} and {counted(warnings, 'warning')}.")
    return int(problems > 0)
