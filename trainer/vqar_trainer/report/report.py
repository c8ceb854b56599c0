"""Puts a report together and writes its files."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from vqar_pipeline.artifacts.questions import questions_stamp
from vqar_pipeline.artifacts.split import Split
from vqar_pipeline.core.files import read_json
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import MissingError, VqarError
from vqar_pipeline.language.changes import MEANINGS
from vqar_pipeline.storage.writing import atomic, refuse_to_overwrite, write_text
from vqar_pipeline.workspace import Workspace
from vqar_trainer.evaluation.figures import figures_for
from vqar_trainer.evaluation.outcomes import Outcomes, outcomes_of
from vqar_trainer.evaluation.questions import QuestionSet
from vqar_trainer.report import charts, findings, tables
from vqar_trainer.report.comparison import compare, pool_seeds
from vqar_trainer.report.examples import Examples
from vqar_trainer.report.samples import pipeline_samples
from vqar_trainer.runs.run import Run
from vqar_trainer.systems.base import System, Trained

CSV = "-unsteady.csv"
# A larger CSV is linked to, and not held in the page.
MOST_EMBEDDED = 5_000_000


def write_report(
    workspace: Workspace,
    systems: Sequence[System] = (),
    questions: QuestionSet | None = None,
    *,
    outcomes: Sequence[Outcomes] = (),
    baseline: str | None = None,
    out: Path | None = None,
    force: bool = False,
) -> tuple[dict[str, Any] | None, Path]:
    """The comparison, and the page's path. With nothing to compare, the page shows the data.

    `outcomes` spares asking systems that have been asked already.
    """
    if not workspace.splits():
        raise MissingError(f"{workspace.root} has no data. Start with `vqar import-questions`.")
    if out:
        check_out(out, questions.split.name if questions else "", [s.name for s in systems], force)

    uris: list[str] = []
    page: dict[str, Any] = {"comparison": None, "uris": uris}
    texts, label = {}, "data"
    if questions:
        outcomes = outcomes or [outcomes_of(system, questions) for system in systems]
        compared = pool_seeds(systems, questions, outcomes)
        comparison, label = compare(questions, compared, baseline), questions.label
        examples = Examples(questions, compared, uris)
        unsteady = examples.as_csv()
        texts = {
            ".json": json.dumps(comparison, indent=2) + "\n",
            ".md": tables.markdown(comparison),
            ".tex": tables.latex(comparison),
            CSV: unsteady,
        }
        page |= {
            "comparison": comparison,
            "charts": charts.charts(comparison, compared),
            "contradictions": examples.contradictions(),
            "flips": examples.flips(),
            "csv": len(unsteady) < MOST_EMBEDDED and b64encode(unsteady.encode()).decode(),
        }
    runs = [system.run for system in systems if isinstance(system, Trained)]
    trained = [name for run in runs for name in run.finished_config().train_splits]
    asked = [questions.split.name] if questions and questions.back_translations else []
    wanted = trained + asked if questions else workspace.splits()
    shown = [name for name in dict.fromkeys(wanted) if name in workspace.splits()]
    page["data"] = [pipeline_samples(Split(workspace, name), uris) for name in shown[:3]]

    out = out or workspace.root / "reports" / f"{label}.html"
    page["csv_name"] = _beside(out, CSV).name
    with ExitStack() as together:
        for ending, text in (texts | {".html": _render(page)}).items():
            write_text(together.enter_context(atomic(_beside(out, ending))), text)
    return page["comparison"], out


def check_out(out: Path, split: str, names: Sequence[str], force: bool) -> None:
    """Without `force`, only an earlier report on the same systems and split is replaced."""
    if out.suffix != ".html":
        raise VqarError(f"--out names the page, so it must end in .html, unlike {out}.")
    with suppress(VqarError, KeyError, TypeError):
        earlier = read_json(_beside(out, ".json"))
        named = [name for s in earlier["systems"] for name in s["runs"] or [s["name"]]]
        force = force or (earlier["split"], sorted(named)) == (split, sorted(names))
    refuse_to_overwrite(
        [_beside(out, end) for end in (".html", ".json", ".md", ".tex", CSV)], force
    )


def _beside(page: Path, ending: str) -> Path:
    return page.with_name(page.stem + ending)


def _render(page: dict[str, Any]) -> str:
    loader = PackageLoader("vqar_trainer.report")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    helpers = {"tables": tables, "findings": findings, "changes": MEANINGS}
    helpers["figures"] = figures_for(page["comparison"]["rule"] if page["comparison"] else "vqa")
    helpers |= {"colour": charts.colour, "glyph": charts.glyph}
    return templates.get_template("report.html").render(page | helpers)


def finished_runs(workspace: Workspace) -> list[str]:
    runs = []
    for run in (Run(workspace, name) for name in workspace.runs()):
        try:
            run.finished_stamp()
        except MissingError:
            log(f"Leaving out {run.name}, which is unfinished.")
        else:
            runs.append(run.name)
    return runs


def default_split(workspace: Workspace, names: Sequence[str]) -> str:
    """The one that the runs were scored on, or else the only one that they could be."""
    runs = [Run(workspace, name) for name in names if name in workspace.runs()]
    trained = {split for run in runs for split in run.finished_config().train_splits}
    answered = [s for s in workspace.splits() if questions_stamp(workspace, s).summary["answered"]]
    answered = answered or workspace.splits()
    options = [split for split in answered if split not in trained]
    scored = [
        s for s in options if any((run.path / "scores" / f"{s}.json").exists() for run in runs)
    ]
    if len(options := scored or options) != 1:
        raise VqarError(
            f"Name the split to report on with --split: {', '.join(options or answered)}."
        )
    return options[0]
