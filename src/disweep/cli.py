"""The `disweep` command. A subcommand is imported only once it is chosen, so `--help` is instant."""

import argparse
import errno
import importlib
import keyword
import os
import signal
import sys
from collections.abc import Sequence

from disweep import __version__
from disweep.common.errors import InputError, unknown

COMMANDS = {
    "run": "train and score one run, a sweep or a whole study",
    "doctor": "find what would go wrong in a launch, with one tiny job",
    "status": "count a sweep's done, running, queued, failed, diverged and missing runs",
    "cancel": "stop a sweep's SLURM jobs",
    "report": "turn results into the papers' figures and tables",
    "compare": "say whether a method beats the baselines",
    "score": "score your own codes against their factors",
    "show": "draw what one run has learned",
    "encode": "write the codes that a run gives its dataset or your images",
    "select": "rank runs without labels, by UDR",
    "export": "write a results folder that is fit to publish",
    "import": "turn disentanglement_lib's trained models into runs",
    "data": "list, fetch and verify datasets",
    "theorem": "show two equally distributed representations with different scores",
}
# For these, a reader that leaves early, such as `head`, has all that it wanted. The others have work undone.
_ONLY_PRINTING = ("status", "compare", "score", "select")
_CURES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space, or write to another disk.",
    errno.EDQUOT: "Free some space, or write to another disk.",
    errno.EACCES: "Change its permissions, or choose another place.",
    errno.EROFS: "Write to another place.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
    errno.EFBIG: "Raise the limit with `ulimit -f`, or write to another disk.",
    errno.EMFILE: "Raise the limit with `ulimit -n`.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, by default the process's own, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        status = _dispatch(words)
        # Here, so that a failure to write the last lines is caught like any other.
        print(end="", flush=True)
    except InputError as error:
        return _stop(str(error), 2)
    except KeyboardInterrupt:
        return _stop("interrupted.", 130)
    except BrokenPipeError:
        if words and words[0] in _ONLY_PRINTING:
            return _stop(None, 0)
        return _stop("stopped early, because whatever read its output has ended.", 128 + signal.SIGPIPE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _stop(f"{place}{error.strerror or error}. {_CURES.get(error.errno, '')}".rstrip(), 2)
    except MemoryError as error:
        return _stop(f"out of memory. {error}".rstrip(), 2)
    return status


def _stop(message: str | None, status: int) -> int:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"disweep: {message}\n" if message else "")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            # Or Python would try again at exit, complain, and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _dispatch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        overview = _overview()
        overview.parse_args(words)
        overview.print_help(sys.stderr)
        return 2
    name = words[0]
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = importlib.import_module(f"disweep.commands.{name}{'_' * keyword.iskeyword(name)}")
    parser = argparse.ArgumentParser(
        prog=f"disweep {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_arguments(parser)
    # Overrides and flags may come in any order, but argparse cannot intermix them with subparsers.
    parse = parser.parse_intermixed_args if name in ("run", "doctor", "import") else parser.parse_args
    arguments = parse(words[1:])
    importlib.import_module("disweep.common.console").show_warnings()
    return int(command.main(arguments))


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
