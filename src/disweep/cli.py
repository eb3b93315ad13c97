"""The `disweep` command. A subcommand is imported only once it is chosen, so `--help` is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from disweep import __version__
from disweep.errors import InputError, unknown

COMMANDS = {
    "run": "train and score one run, a sweep or a whole study",
    "status": "count a sweep's done, running, queued, failed, diverged and missing runs",
    "cancel": "stop a sweep's SLURM jobs",
    "report": "turn results into the papers' figures and tables",
    "compare": "say whether a method beats the baselines",
    "score": "score your own codes against their factors",
    "show": "draw what one run has learned",
    "data": "list, fetch and verify datasets",
    "theorem": "show two equally distributed representations with different scores",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        return _dispatch(words)
    except InputError as error:
        print(f"disweep: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("disweep: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted; keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _dispatch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        overview = _overview()
        overview.parse_args(words)
        overview.print_help(sys.stderr)
        return 2
    name = words[0]
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = importlib.import_module(f"disweep.commands.{name}")
    parser = argparse.ArgumentParser(
        prog=f"disweep {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    # Overrides and flags may come in any order, but argparse cannot intermix them with subparsers.
    parse = parser.parse_intermixed_args if name == "run" else parser.parse_args
    return int(command.main(parse(words[1:])))


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="disweep",
        usage="disweep COMMAND [--help] ...",
        description=f"Run, score and analyse disentanglement studies.\n\ncommands:\n{listing}",
        epilog="Start with: disweep run study=quick",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"disweep {__version__}")
    return parser
