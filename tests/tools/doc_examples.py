"""Running the examples in a page of the docs.

Blocks fenced as `python`, `sh` or `bash` run in the page's order, in one folder, and the Python ones
share their variables. `<!-- not run -->` on the line above a block leaves it out, and
`<!-- file: NAME -->` saves it, whatever its language, under that name instead.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"

_BLOCK = re.compile(r"^(?:<!-- ([^\n]*?) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    line: int
    file: str | None


def examples(page):
    text = Path(page).read_text(encoding="utf-8")
    for block in _BLOCK.finditer(text):
        remark, language, code = block[1] or "", block[2], block[3]
        file = remark.removeprefix("file: ") if remark.startswith("file: ") else None
        if file or (language in ("python", "sh", "bash") and remark != "not run"):
            yield Example(language, code, text.count("\n", 0, block.start(3)) + 1, file)


def run_examples(page, folder):
    """Run them all, and return what each one that ran printed. A failing example fails the test."""
    variables, printed = {"__name__": "__main__"}, []
    for example in examples(page):
        if example.file:
            (folder / example.file).parent.mkdir(parents=True, exist_ok=True)
            (folder / example.file).write_text(example.code, encoding="utf-8")
        elif example.language == "python":
            printed.append(_run_python(example, page, folder, variables))
        else:
            printed.append(_run_shell(example, page, folder))
    assert printed, f"{page} has no examples to run"
    return printed


def _run_python(example, page, folder, variables):
    # The padding makes a traceback point at the line of the page.
    code = compile("\n" * (example.line - 1) + example.code, str(page), "exec")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, variables)
    return output.getvalue()


def _run_shell(example, page, folder):
    path = os.pathsep.join(
        [sysconfig.get_path("scripts"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    finished = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", example.code],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, f"{page}, line {example.line}:\n{example.code}\n{finished.stderr}"
    return finished.stdout
