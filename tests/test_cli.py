import subprocess
import sys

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


@pytest.mark.parametrize("command", ["status", "cancel", "show", "report"])
@pytest.mark.parametrize("name", ["", "absent"])
def test_a_folder_without_runs_is_refused_by_name(tmp_path, capsys, command, name):
    assert main([command, str(tmp_path / name)]) == 2
    assert str(tmp_path / name) in capsys.readouterr().err
