"""Lets one set of Markdown pages serve both the repository and the site that `make docs` builds."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE_DOCS = ("README.md", "CHANGELOG.md", "examples/*.*", "benchmarks/**/*.py")


def on_files(files, config):
    """The README becomes the home page, and the files that pages link to come along."""
    for pattern in OUTSIDE_DOCS:
        for path in sorted(ROOT.glob(pattern)):
            name = path.relative_to(ROOT).as_posix()
            files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    """On the site, docs/ and the repository's root are one folder."""
    return re.sub(r"\]\((\.\./|docs/)", "](", markdown)
