"""The entry point."""

import os
import sys

import typer

from vqar_cli.commands import exchange, models, scoring, stages, workflows
from vqar_cli.commands.base import as_command
from vqar_pipeline.core.memory import memory_advice, reuse_freed_memory
from vqar_pipeline.core.progress import console, is_main_process, printable
from vqar_pipeline.errors import VqarError

app = typer.Typer(
    help="Measure whether a VQA model holds its answer when the question is reworded or the "
    "background changes, and train it to.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS = {
    "Start here": (workflows, "audit demo run status"),
    "Import and export": (exchange, "download import-questions import-features split export"),
    "Prepare data": (
        stages,
        "extract-features paraphrase back-translate build-batches index-overlap edit-images",
    ),
    "Train": (models, "train recipes"),
    "Score": (scoring, "evaluate report predict"),
}
for panel, (module, names) in PANELS.items():
    for name in names.split():
        app.command(name, rich_help_panel=panel)(
            as_command(getattr(module, name.replace("-", "_")))
        )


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
