"""How an export spells what held a path."""

import re
from pathlib import Path, PurePath
from typing import Any

from disweep.results import sources

_PATH_IN_TEXT = re.compile(r"""(?<![^\s'"=(\[,])(?:~\w*|[\w.@-]+:/?)?/[^\s'",)\]]*/[^\s'",)\]]*""")


def without_paths(content: Any, *, told_apart: bool = False) -> Any:
    """Copy `content`, with each path or address, be it a value or in a sentence, cut to its last name.

    If `told_apart`, a digest follows what was cut, so that two settings do not become one.
    """
    if isinstance(content, dict):
        return {
            without_paths(key): without_paths(value, told_apart=told_apart) for key, value in content.items()
        }
    if isinstance(content, list | tuple):
        return [without_paths(value, told_apart=told_apart) for value in content]
    if not isinstance(content, str):
        return content
    is_path = content.startswith(("/", "~/", "./", "../"))
    cut = _last_name(content) if is_path else _PATH_IN_TEXT.sub(lambda match: _last_name(match[0]), content)
    return f"{cut}@{sources.digest(content)[:6]}" if told_apart and cut != content else cut


def _last_name(text: str) -> str:
    path = PurePath(text)
    is_user_or_host = path.parent.name in ("home", "Users", "users") or path.parent.name.endswith(":")
    return "PATH" if is_user_or_host or path.name == Path.home().name else path.name
