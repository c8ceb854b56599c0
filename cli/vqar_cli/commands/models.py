"""The commands that train."""

from typing import Annotated

from typer import Argument, Option

from vqar_cli.options import (
    DEFAULT_WORKSPACE,
    Features,
    Force,
    Json,
    WorkspacePath,
    given,
    overrides,
)
from vqar_cli.output import print_summary, print_table, say
from vqar_pipeline.errors import VqarError
from vqar_pipeline.workspace import Workspace


def train(
    recipe: Annotated[
        str | None, Option(help="A name from `vqar recipes` (default robust), or a YAML file.")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="mmt (default on a GPU), mmt-small (on a CPU), updn, or module:Class."),
    ] = None,
    name: Annotated[str | None, Option(help="The run's name; by default, the recipe's.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the training questions.")] = None,
    steps: Annotated[int | None, Option(help="Updates to make, in place of epochs.")] = None,
    seed: Annotated[int | None, Option(help="Fixes weights, batches and noise.")] = None,
    train_split: Annotated[list[str] | None, Option(help="Default train. Repeatable.")] = None,
    dev_split: Annotated[str | None, Option(help="Held-out data to choose weights on.")] = None,
    init_from: Annotated[str | None, Option(help="A finished run to fine-tune.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")
    ] = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    features: Features = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train a model, or resume its training."""
    from vqar_trainer import train as trainer
    from vqar_trainer.resolve import resolve_run

    space = Workspace(workspace, features)
    options = overrides(assignments or []) | given(
        model=model,
        steps=steps,
        seed=seed,
        train_splits=train_split or None,
        dev_split=dev_split,
        init_from=init_from,
    )
    if epochs is not None:
        if options.get("steps") is not None:
            raise VqarError("Give the run's length in epochs or in steps, and not in both.")
        options |= {"epochs": epochs, "steps": None}  # a recipe's `steps` would win
    name, config = resolve_run(space, name, recipe, options)
    summary = trainer.train(space, name, config, force).summary
    print_summary(space.run(name), summary, as_json)
    if not as_json:
        say("Weights from the {chosen_by} (step {step:,}).".format(**summary["checkpoint"]))
        for method, share in summary["touched"].items():
            say(f"{method} touched {share:.1%} of the rows.")


def recipes(
    name: Annotated[str | None, Argument(help="A recipe to print, to copy and edit.")] = None,
) -> None:
    """List the recipes, or print one."""
    from vqar_trainer.recipes import BUILT_IN, read_recipe, recipe_file

    if name:
        say(recipe_file(name).read_text(encoding="utf-8").rstrip())
    else:
        found = {name: read_recipe(name) for name in BUILT_IN}
        rows = [(name, each["batches"], each["description"]) for name, each in found.items()]
        print_table(["Recipe", "Batches", "What it is"], rows)
