import re
from pathlib import Path

import pytest
from typer.main import get_command

from vqar_cli.main import app
from vqar_trainer.evaluation.figures import FIGURES

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    """Each `vqar` command in a shell block or between backticks, as its name and the rest."""
    text = page.read_text().replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    return re.findall(r"^vqar ([a-z-]+)([^#\n]*)", blocks, re.MULTILINE) + re.findall(
        r"`vqar ([a-z-]+)([^`]*)`", text
    )


def test_the_docs_name_every_command_and_only_options_that_it_has():
    known = get_command(app).commands
    named = [(page.name, *command) for page in PAGES for command in commands(page)]
    assert {name for _, name, _ in named} == set(known)
    for page, name, rest in named:
        options = {flag for each in known[name].params for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options, f"{page}: vqar {name}{rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_docs_give_each_figure_as_it_is_declared():
    page = (ROOT / "docs" / "evaluation.md").read_text()
    for figure in FIGURES.values():
        key, better = (
            ".".join(figure.within) or figure.key,
            ("higher", "lower")[figure.lower_is_better],
        )
        assert f"| {figure.name} | `{key}` | {figure.meaning} | {figure.unit} | {better} |" in page
