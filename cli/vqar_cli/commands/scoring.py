"""The commands that put models to the test."""

from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from vqar_cli.commands.base import Output
from vqar_cli.options import SYSTEM, Asking, ExecutorName, Force, ScoringOption, Space, pairs
from vqar_cli.output import print_comparison, print_json, print_scores, print_table, say
from vqar_pipeline.core.progress import log
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace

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
Subset = Annotated[
    bool, Option("--subset", help="Score only the questions that the results files answer.")
]
Masked = Annotated[
    bool, Option("--masked", help="Also paint over unrelated objects. A run extracts them, once.")
]


def _opened(
    workspace: Workspace, split: str, names: list[str], options: Any, masked: bool, **more: Any
) -> tuple[Any, list[Any]]:
    """The split, and the systems on it."""
    from vqar_pipeline.artifacts.split import Split
    from vqar_trainer.runs.run import Run
    from vqar_trainer.systems.opening import find_systems, open_systems

    found = find_systems(workspace, names, options)
    Split(workspace, split).require("questions")
    if masked:
        from vqar_pipeline.stages.edit_images import edit_images, stored_settings
        from vqar_pipeline.stages.mask_objects import mask_objects

        if [run.finished_stamp() for run in found if isinstance(run, Run)]:
            mask_objects(workspace, split)
        else:
            edit_images(workspace, split, stored_settings(workspace, split))
    opened = Split(workspace, split)
    return opened, open_systems(opened, found, ask_again=options.ask_again, **more)


def evaluate(
    workspace: Space,
    options: Asking,
    split: Annotated[str, Option(help="The split to score on.")],
    systems: Annotated[list[str] | None, Argument(help=SYSTEM)] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of a system: a file of question_id and answer.")
    ] = None,
    column: Columns = None,
    subset: Subset = False,
    scoring: ScoringOption = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
    executor: ExecutorName = "local",
) -> Output:
    """Score a system, or any model's answers, for accuracy and robustness."""
    from vqar_trainer.evaluation import evaluate as evaluation

    if bool(systems) == bool(predictions) or (masked and not systems):
        raise VqarError("Name a system, or give --predictions FILE. --masked goes with a system.")
    more = {
        "files": [predictions] if predictions else [],
        "columns": pairs("--column", column),
        "subset": subset,
    }
    opened, asked = _opened(
        workspace, split, systems or [], options, masked, **more, executor=executor
    )
    questions = evaluation.choose_questions(opened, asked, scoring, back_translations)
    scores = [evaluation.evaluate(system, questions) for system in asked]
    return Output(scores if len(scores) > 1 else scores[0], lambda _: print_scores(scores))


def report(
    workspace: Space,
    options: Asking,
    systems: Annotated[
        list[str] | None, Argument(help=f"{SYSTEM} By default, every finished run.")
    ] = None,
    split: Annotated[str | None, Option(help="By default, the one they were scored on.")] = None,
    predictions: Annotated[list[Path] | None, Option(help="A results file. Repeatable.")] = None,
    column: Columns = None,
    subset: Subset = False,
    baseline: Annotated[str | None, Option(help="What the others are compared with.")] = None,
    form: Annotated[
        Literal["table", "json", "markdown", "latex"], Option("--format", help="What to print.")
    ] = "table",
    out: Annotated[Path | None, Option(help="The HTML page; by default in reports/.")] = None,
    scoring: ScoringOption = "normalised",
    back_translations: BackTranslations = False,
    masked: Masked = False,
    executor: ExecutorName = "local",
    force: Force = False,
) -> Output:
    """Compare systems and results files, and write an HTML report."""
    from vqar_trainer.evaluation.evaluate import choose_questions
    from vqar_trainer.report import tables
    from vqar_trainer.report.report import default_split, finished_runs, write_report

    if masked and not split:
        raise VqarError("--masked needs --split.")
    asked, questions = list[Any](), None
    if (names := systems or ([] if predictions else finished_runs(workspace))) or predictions:
        split = split or default_split(workspace, names)
        more = {"files": predictions or [], "columns": pairs("--column", column), "subset": subset}
        opened, asked = _opened(workspace, split, names, options, masked, **more, executor=executor)
        questions = choose_questions(opened, asked, scoring, back_translations)
    comparison, page = write_report(
        workspace, asked, questions, baseline=baseline, out=out, force=force
    )
    log(f"The report is {page}")
    as_text = tables.markdown if form == "markdown" else tables.latex
    show = {"json": print_json, "table": print_comparison}.get(
        form, lambda c: say(as_text(c).rstrip())
    )
    return Output(comparison, show if comparison or form == "json" else lambda _: None)


def predict(
    workspace: Space,
    options: Asking,
    system: Annotated[str, Argument(help=SYSTEM)],
    image: Annotated[Path, Argument(help="Any picture.")],
    questions: Annotated[list[str], Argument(help="One or more, each in quotes.")],
    out: Annotated[
        Path | None, Option(help="For a run: the picture of the evidence, as a PNG.")
    ] = None,
    force: Force = False,
) -> Output:
    """Answer questions about an image, and for a run draw the regions that mattered."""
    from vqar_pipeline.storage.writing import atomic, refuse_to_overwrite
    from vqar_trainer.predictor import Predictor, draw_evidence, read_picture

    picture, predictor = read_picture(image), Predictor(system, options, workspace)
    if not predictor.gives_evidence:
        if out:
            raise VqarError("--out draws the regions that mattered, which only a run can tell.")
        rows = [asdict(answer) for answer in predictor(picture, questions)]
        cut = [[row["question"], row["answer"] or row["reply"]] for row in rows]
        return Output({"answers": rows}, lambda _: print_table(["Question", "Answer"], cut))
    if out is None:
        names = (Path(f"{image.stem}-evidence{f'-{n}' if n > 1 else ''}.png") for n in count(1))
        out = next(name for name in names if not name.exists())
    refuse_to_overwrite([out], force)
    answers = predictor(picture, questions)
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
