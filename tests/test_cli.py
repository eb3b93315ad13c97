import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from disweep.cli import COMMANDS, main


def test_help_imports_nothing_heavy():
    program = (
        "import contextlib, sys; from disweep.cli import COMMANDS, main\n"
        "for words in [[], *([name] for name in COMMANDS)]:\n"
        "    with contextlib.suppress(SystemExit): main([*words, '--help'])\n"
        "print('loaded:', sorted({'torch', 'hydra', 'pandas', 'numba', 'matplotlib'} & sys.modules.keys()))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert all(f"usage: disweep {name}" in printed for name in COMMANDS)
    assert printed.endswith("loaded: []\n")


def test_an_unknown_command_gets_the_nearest(capsys):
    assert main(["stats"]) == 2
    assert "Did you mean 'status'" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["status", "cancel", "show", "report", "select"])
@pytest.mark.parametrize("name", ["", "absent"])
def test_a_folder_without_runs_is_refused_by_name(tmp_path, capsys, command, name):
    assert main([command, str(tmp_path / name)]) == 2
    assert str(tmp_path / name) in capsys.readouterr().err


@pytest.mark.parametrize("command", ["status", "show", "report", "score"])
def test_a_name_that_is_too_long_gets_a_line(tmp_path, capsys, command):
    assert main([command, str(tmp_path / ("x" * 300 + ".npz"))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "too long" in line


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (OSError(errno.ENOSPC, "No space left", "out/a.png"), "disweep: out/a.png: No space left. Free some"),
        (OSError("the share went away"), "disweep: the share went away."),
        (MemoryError("Unable to allocate 9 TiB"), "disweep: out of memory. Unable to allocate 9 TiB"),
    ],
)
def test_an_error_of_the_system_is_a_line(capsys, error, line):
    with mock.patch("disweep.commands.status.main", side_effect=error):
        assert main(["status", "results"]) == 2
    assert capsys.readouterr().err.startswith(line)


def printing(command, output, errors=subprocess.PIPE):
    """A command that prints its one line without flushing, and then says that all is well."""
    program = (
        f"import sys; from disweep import cli; from disweep.commands import {command} as command\n"
        f"command.main = lambda _: print('a line') or 0; sys.exit(cli.main([{command!r}, 'results']))"
    )
    return subprocess.run(
        [sys.executable, "-c", program], stdout=output, stderr=errors, text=True, check=False
    )


@pytest.mark.parametrize(("command", "status"), [("status", 0), ("run", 141), ("report", 141)])
def test_a_reader_that_leaves_early_is_no_success_for_a_command_with_work_to_do(command, status):
    reader, writer = os.pipe()
    os.close(reader)
    finished = printing(command, writer)
    assert (finished.returncode, len(finished.stderr.splitlines())) == (status, bool(status))
    assert printing(command, writer, writer).returncode == status
    os.close(writer)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error():
    with Path("/dev/full").open("w") as full:
        finished = printing("status", full)
    assert finished.returncode == 2
    assert finished.stderr == "disweep: No space left on device. Free some space, or write to another disk.\n"
