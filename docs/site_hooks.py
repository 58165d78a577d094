"""Adds the pages at the repository's root to the site that `make docs` builds."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    for source in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md"):
        page = "index.md" if source == "README.md" else source
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    return files
