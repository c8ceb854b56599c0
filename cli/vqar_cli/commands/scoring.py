"""The commands that put models to the test."""

from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from vqar_cli.commands.base import Output
from vqar_cli.options import Force, Space, pairs
from vqar_cli.output import print_comparison, print_json, print_scores, print_table, say
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace

ScoringOption = Annotated[
    Literal["normalised", "official"],
    Option(help="`official` skips normalising where all references agree, as that script does."),
]
BackTranslations = Annotated[
    bool, Option("--back-translations", help="Score consensus on the split's Rephrase batches.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="A column of the results file. Roles: prediction, id, question, image.",
    ),
]
Masked = Annotated[
    bool, Option("--masked", help="Also paint over unrelated objects and extract again, once.")
]


def _mask(workspace: Workspace, split: str | None) -> None:
    from vqar_pipeline.stages.mask_objects import mask_objects

    if not split:
        raise VqarError("--masked needs --split.")
    mask_objects(workspace, split)


def evaluate(
    workspace: Space,
    split: Annotated[str, Option(help="The split to score on.")],
    run: Annotated[str | None, Argument(help="The run's name.")] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of a run: a file of question_id and answer.")
    ] = None,
    column: Columns = None,
    scoring: ScoringOption = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
) -> Output:
    """Score a run, or any model's answers, for accuracy and robustness."""
    from vqar_pipeline.artifacts.split import Split
    from vqar_trainer.evaluation import evaluate as evaluation
    from vqar_trainer.runs.run import Run

    if bool(run) == bool(predictions) or (masked and not run):
        raise VqarError("Name a run, or give --predictions FILE. --masked goes with a run.")
    if run and Run(workspace, run).finished_stamp() and masked:
        _mask(workspace, split)
    opened, files = Split(workspace, split), [predictions] if predictions else []
    systems = evaluation.open_systems(
        opened, [run] if run else [], files, pairs("--column", column)
    )
    questions = evaluation.choose_questions(opened, systems, scoring, back_translations)
    return Output(evaluation.evaluate(systems[0], questions), print_scores)


def report(
    workspace: Space,
    runs: Annotated[list[str] | None, Argument(help="By default, every finished run.")] = None,
    split: Annotated[str | None, Option(help="By default, the one they were scored on.")] = None,
    predictions: Annotated[list[Path] | None, Option(help="A results file. Repeatable.")] = None,
    column: Columns = None,
    baseline: Annotated[str | None, Option(help="What the others are compared with.")] = None,
    form: Annotated[
        Literal["table", "json", "markdown", "latex"], Option("--format", help="What to print.")
    ] = "table",
    out: Annotated[Path | None, Option(help="The HTML page; by default in reports/.")] = None,
    scoring: ScoringOption = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
    force: Force = False,
) -> Output:
    """Compare runs and results files, and write an HTML report."""
    from vqar_pipeline.artifacts.split import Split
    from vqar_trainer.evaluation.evaluate import choose_questions, open_systems
    from vqar_trainer.report import tables
    from vqar_trainer.report.report import default_split, finished_runs, write_report

    if masked:
        _mask(workspace, split)
    systems, questions = [], None
    if (runs := runs or ([] if predictions else finished_runs(workspace))) or predictions:
        opened = Split(workspace, split or default_split(workspace, runs))
        systems = open_systems(opened, runs, predictions or [], pairs("--column", column))
        questions = choose_questions(opened, systems, scoring, back_translations)
    comparison, page = write_report(
        workspace, systems, questions, baseline=baseline, out=out, force=force
    )
    log(f"The report is {page}")
    as_text = tables.markdown if form == "markdown" else tables.latex
    show = {"json": print_json, "table": print_comparison}.get(
        form, lambda c: say(as_text(c).rstrip())
    )
    return Output(comparison, show if comparison or form == "json" else lambda _: None)


def predict(
    workspace: Space,
    run: Annotated[str, Argument(help="A run's name, or its folder.")],
    image: Annotated[Path, Argument(help="Any picture.")],
    questions: Annotated[list[str], Argument(help="One or more, each in quotes.")],
    out: Annotated[Path | None, Option(help="The picture of the evidence, as a PNG.")] = None,
    force: Force = False,
) -> Output:
    """Answer questions about an image, and draw the regions that mattered."""
    from vqar_pipeline.storage.writing import atomic, refuse_to_overwrite
    from vqar_trainer.predictor import Predictor, draw_evidence, read_picture
    from vqar_trainer.runs.run import Run

    picture = read_picture(image)
    if out is None:
        names = (Path(f"{image.stem}-evidence{f'-{n}' if n > 1 else ''}.png") for n in count(1))
        out = next(name for name in names if not name.exists())
    refuse_to_overwrite([out], force)
    is_folder = run not in workspace.runs() and (Path(run).is_dir() or len(Path(run).parts) > 1)
    answers = Predictor(Run.at(Path(run)) if is_folder else Run(workspace, run))(picture, questions)
    with atomic(out) as partial:
        draw_evidence(picture, answers).save(partial, "PNG")
    log(f"The evidence is drawn in {out}")

    def cells(answer: Any) -> list[str]:
        others = ", ".join(f"{text} ({share:.0%})" for text, share in answer.alternatives.items())
        return [answer.question, f"{answer.answer} ({answer.confidence:.0%})", others]

    value = {"answers": [asdict(answer) for answer in answers], "picture": str(out)}
    return Output(
        value, lambda _: print_table(["Question", "Answer", "Runners-up"], map(cells, answers))
    )
