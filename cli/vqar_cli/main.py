"""The entry point."""

import os
import sys
from collections.abc import Callable

import typer

from vqar_cli.commands import exchange, models, scoring, stages, workflows
from vqar_cli.commands.base import Output, as_command
from vqar_pipeline.core.memory import memory_advice, reuse_freed_memory
from vqar_pipeline.core.progress import console, is_main_process, printable
from vqar_pipeline.errors import VqarError

app = typer.Typer(
    help="Train VQA models that hold their answer when the question is reworded or the "
    "background changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS: dict[str, list[Callable[..., Output]]] = {
    "Start here": [workflows.demo, workflows.run, workflows.status],
    "Bring data in, take it out": [
        exchange.download,
        exchange.import_questions,
        exchange.import_features,
        exchange.split,
        exchange.export,
    ],
    "Prepare data": [
        stages.extract_features,
        stages.back_translate,
        stages.build_batches,
        stages.index_overlap,
    ],
    "Train and score": [
        models.train,
        models.recipes,
        scoring.evaluate,
        scoring.report,
        scoring.predict,
    ],
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(command.__name__.replace("_", "-"), rich_help_panel=panel)(as_command(command))


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    console.quiet = not is_main_process()
    reuse_freed_memory()
    try:
        with memory_advice("vqar was running"):
            app(prog_name="vqar")
    except (VqarError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(1)
