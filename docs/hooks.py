"""MkDocs' hooks: the README is the site's first page, and CONTRIBUTING.md is a page too."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = {"index.md": "README.md", "contributing.md": "CONTRIBUTING.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages from the project's root to `files`, with their links made to fit the site."""
    for name, source in PAGES.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        text = text.replace("](docs/", "](").replace("](CONTRIBUTING.md", "](contributing.md")
        text = re.sub(r"\[([^]]*)\]\((LICENSE|CITATION\.cff)\)", r"\1", text)
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Return a page's `markdown` with its links to the project's root made to fit the site."""
    return markdown.replace("](../CONTRIBUTING.md", "](contributing.md")
