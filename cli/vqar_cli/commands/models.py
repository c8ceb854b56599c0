"""The commands that train."""

from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from vqar_cli.commands.base import Output
from vqar_cli.options import Force, Space, given, overrides
from vqar_cli.output import describe, print_before_and_after, print_table, say
from vqar_pipeline.core.files import read_text
from vqar_pipeline.errors import VqarError


def train(
    workspace: Space,
    recipe: Annotated[
        str | None, Option(help="A name from `vqar recipes` (default robust), or a YAML file.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A pretrained model's hub id or folder. Or mmt (default on a GPU), mmt-small "
            "(on a CPU), updn, or module:Class."
        ),
    ] = None,
    name: Annotated[str | None, Option(help="The run's name; by default, the recipe's.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the training questions.")] = None,
    steps: Annotated[int | None, Option(help="Updates to make, in place of epochs.")] = None,
    seed: Annotated[int | None, Option(help="Fixes weights, batches and noise.")] = None,
    train_split: Annotated[list[str] | None, Option(help="Default train. Repeatable.")] = None,
    dev_split: Annotated[str | None, Option(help="Held-out data to choose weights on.")] = None,
    init_from: Annotated[str | None, Option(help="A finished run to fine-tune.")] = None,
    limit: Annotated[
        int | None,
        Option(
            help="For a pretrained model: at most this many questions (on a CPU 2,000); 0 is all."
        ),
    ] = None,
    processor: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting of its image processor.")
    ] = None,
    prompt: Annotated[str | None, Option(help="Its prompt, with {question} in it.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
    ] = None,
    force: Force = False,
) -> Output:
    """Train a model, or resume its training."""
    from vqar_cli.mend import prepare_and_train
    from vqar_pipeline.core.config import merged
    from vqar_trainer.runs.resolve import resolve_run

    options = overrides(assignments or []) | given(model=model, steps=steps, seed=seed)
    options |= given(train_splits=train_split or None, dev_split=dev_split, init_from=init_from)
    if asking := given(prompt=prompt, processor=overrides(processor or [], "--processor") or None):
        options = merged(options, {"architecture": asking})
    if epochs is not None:
        if options.get("steps") is not None:
            raise VqarError("Give the run's length in epochs or in steps, and not in both.")
        options |= {"epochs": epochs, "steps": None}  # a recipe's `steps` would win
    name, config = resolve_run(workspace, name, recipe, options)

    def show(summary: dict[str, Any]) -> None:
        say(f"{workspace.run(name)}: {describe(summary)}")
        say("Weights from the {chosen_by} (step {step:,}).".format(**summary["checkpoint"]))
        for method, share in summary["touched"].items():
            say(f"{method} touched {share:.1%} of the rows.")
        if compared := summary.get("held_out"):
            print_before_and_after(compared)

    return Output(prepare_and_train(workspace, name, config, limit, force).summary, show)


def recipes(
    name: Annotated[str | None, Argument(help="A recipe to print, to copy and edit.")] = None,
) -> Output:
    """List the recipes, or print one."""
    from vqar_trainer.recipes import BUILT_IN, read_recipe, recipe_file

    if name:
        return Output(read_recipe(name), lambda _: say(read_text(recipe_file(name)).rstrip()))
    rows = [
        (each["recipe"], each["batches"], each["description"])
        for each in map(read_recipe, BUILT_IN)
    ]
    return Output(rows, partial(print_table, ["Recipe", "Batches", "What it is"]))
