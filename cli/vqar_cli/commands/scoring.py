"""The commands that put models to the test."""

from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from vqar_cli.options import DEFAULT_WORKSPACE, Features, Force, Json, WorkspacePath, pairs
from vqar_cli.output import print_comparison, print_json, print_scores, print_table, say
from vqar_pipeline.errors import VqarError
from vqar_pipeline.progress import log
from vqar_pipeline.workspace import Workspace

Scoring = Annotated[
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
    split: Annotated[str, Option(help="The split to score on.")],
    run: Annotated[str | None, Argument(help="The run's name.")] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of a run: a file of question_id and answer.")
    ] = None,
    column: Columns = None,
    scoring: Scoring = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    as_json: Json = False,
) -> None:
    """Score a run, or any model's answers, for accuracy and robustness."""
    space = Workspace(workspace, features)
    if run and not predictions:
        from vqar_trainer.evaluation.evaluate import evaluate_run
        from vqar_trainer.runs import Run

        if masked and Run(space, run).finished_stamp():
            _mask(space, split)
        scores = evaluate_run(space, run, split, scoring, back_translations)
    elif predictions and not (run or masked):
        from vqar_trainer.evaluation.results import evaluate_results

        scores = evaluate_results(
            space, predictions, split, scoring, back_translations, pairs("--column", column)
        )
    else:
        raise VqarError("Name a run, or give --predictions FILE. --masked goes with a run.")
    (print_json if as_json else print_scores)(scores)


def report(
    runs: Annotated[list[str] | None, Argument(help="By default, every finished run.")] = None,
    split: Annotated[str | None, Option(help="By default, the one they were scored on.")] = None,
    predictions: Annotated[list[Path] | None, Option(help="A results file. Repeatable.")] = None,
    column: Columns = None,
    baseline: Annotated[str | None, Option(help="What the others are compared with.")] = None,
    form: Annotated[
        Literal["table", "json", "markdown", "latex"], Option("--format", help="What to print.")
    ] = "table",
    out: Annotated[Path | None, Option(help="The HTML page; by default in reports/.")] = None,
    scoring: Scoring = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Compare runs and results files, and write an HTML report."""
    from vqar_trainer.report import tables
    from vqar_trainer.report.report import write_report

    space = Workspace(workspace, features)
    if masked:
        _mask(space, split)
    comparison, page = write_report(
        space,
        runs or [],
        predictions or [],
        split=split,
        baseline=baseline,
        scoring=scoring,
        back_translations=back_translations,
        columns=pairs("--column", column),
        out=out,
        force=force,
    )
    if as_json or form == "json":
        print_json(comparison)
    elif comparison and form == "table":
        print_comparison(comparison)
    elif comparison:
        say((tables.markdown if form == "markdown" else tables.latex)(comparison).rstrip())
    log(f"The report is {page}")


def predict(
    run: Annotated[str, Argument(help="A run's name, or its folder.")],
    image: Annotated[Path, Argument(help="Any picture.")],
    questions: Annotated[list[str], Argument(help="One or more, each in quotes.")],
    out: Annotated[Path | None, Option(help="The picture of the evidence, as a PNG.")] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Answer questions about an image, and draw the regions that mattered."""
    from vqar_pipeline.writing import atomic, refuse_to_overwrite
    from vqar_trainer.predictor import Predictor, draw_evidence, read_picture
    from vqar_trainer.runs import Run

    space, picture = Workspace(workspace, features), read_picture(image)
    if out is None:
        names = (Path(f"{image.stem}-evidence{f'-{n}' if n > 1 else ''}.png") for n in count(1))
        out = next(name for name in names if not name.exists())
    refuse_to_overwrite([out], force)
    is_folder = run not in space.runs() and (Path(run).is_dir() or len(Path(run).parts) > 1)
    answers = Predictor(Run.at(Path(run)) if is_folder else Run(space, run))(picture, questions)
    with atomic(out) as partial:
        draw_evidence(picture, answers).save(partial, "PNG")
    if as_json:
        return print_json({"answers": [asdict(answer) for answer in answers], "picture": str(out)})
    rows = [
        (
            a.question,
            f"{a.answer} ({a.confidence:.0%})",
            ", ".join(f"{k} ({v:.0%})" for k, v in a.alternatives.items()),
        )
        for a in answers
    ]
    print_table(["Question", "Answer", "Runners-up"], rows)
    log(f"The evidence is drawn in {out}")
