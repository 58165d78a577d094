"""The README and the manual run as printed. Plugins' pages are run by their own tests."""

import re
import subprocess
import sys

import pytest

from support import ROOT

PAGES = [
    "README.md",
    "docs/architecture.md",
    "docs/trainers.md",
    "docs/formats.md",
    "docs/large.md",
    "docs/runs.md",
    *(
        f"docs/{name}.md"
        for name in ("checkpoints", "migrating", "objects", "recipes", "safety", "trees", "types")
    ),
]

PRELUDES = {
    # A tiny GPT-2 takes the place of the model that the page downloads.
    "docs/formats.md": """
import huggingface_hub, transformers
config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=32, n_positions=16)
transformers.GPT2LMHeadModel(config).save_pretrained("tiny")
huggingface_hub.snapshot_download = lambda *arguments, **options: "tiny"
"""
}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def run(*arguments, folder):
    command = [sys.executable, *arguments]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    text = (ROOT / page).read_text()
    code = "\n".join(blocks(text, "python"))
    assert code
    output = run("-c", PRELUDES.get(page, "") + code, folder=tmp_path)
    assert all(shown in output for shown in blocks(text, "text"))


def test_the_demo(tmp_path):
    here, there = re.findall(
        r"step 600: loss (\S+)", run(ROOT / "docs/examples/demo.py", folder=tmp_path)
    )
    assert float(here) == float(there) < 0.01


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor
