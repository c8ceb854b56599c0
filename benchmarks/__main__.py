"""`python -m benchmarks [NAME]...`"""

import json
import os
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

BESIDE_THE_CHECKOUT = Path(__file__).parents[2] / "shared" / "data"


class Benchmark(NamedTuple):
    """Functions of the material, by name, so that a run imports only what it times."""

    cases: str
    target: float
    beside: str = ""  # figures that are no ratio
    needs_weights: bool = False  # trained ones, for which nothing can stand in


BENCHMARKS = {
    "train": Benchmark("train:train", 3),
    "adversarial": Benchmark("train:adversarial", 5),
    "self-critical": Benchmark("self_critical:self_critical", 4),
    "extract": Benchmark("extract:extract_cases", 3),
    "translate": Benchmark("translate:translate_cases", 12, "translate:gain_from_stopping"),
    "paraphrase": Benchmark("paraphrase:paraphrase_cases", 1, "paraphrase:guard_shares", True),
    "similar": Benchmark("similar:similar_cases", 8),
    "score": Benchmark("score:score_cases", 20),
    "load": Benchmark("load:load_cases", 5, "load:waiting"),
}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(BENCHMARKS))] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One object to a line.")] = False,
    data: Annotated[
        Path, typer.Option(help="Real data. Where it is absent, data is generated.")
    ] = BESIDE_THE_CHECKOUT,
    downloads: Annotated[bool, typer.Option(help="Hub models, or random ones like them.")] = True,
    share: Annotated[float, typer.Option(help="Of the usual amount of work.", min=0, max=1)] = 1,
) -> None:
    """Time vqar and its baseline in turns. Fails if their results disagree."""
    if unknown := set(names or []) - BENCHMARKS.keys():
        raise typer.BadParameter(f"there is no {min(unknown)}; use {', '.join(BENCHMARKS)}")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not downloads:
        os.environ["HF_HUB_OFFLINE"] = "1"
    from benchmarks.harness import run
    from benchmarks.material import Material

    agree = True
    for name in names or BENCHMARKS:
        if (benchmark := BENCHMARKS[name]).needs_weights and not downloads:
            typer.echo(f"Leaving out {name}, which needs downloads.", err=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["VQAR_CACHE"] = scratch
            material = Material(Path(scratch), data if data.is_dir() else None, downloads, share)
            result = run(name, benchmark.target, _function(benchmark.cases)(material))
            if benchmark.beside:
                result[benchmark.beside.split(":")[1]] = _function(benchmark.beside)(material)
        result |= {"real_data": bool(material.data), "real_models": downloads, "share": share}
        print(json.dumps(result) if as_json else _as_text(result), flush=True)
        agree &= result["agree"]
    raise typer.Exit(not agree)


def _function(name: str) -> Any:
    module, function = name.split(":")
    return getattr(import_module(f"benchmarks.{module}"), function)


def _as_text(result: dict[str, Any]) -> str:
    lines = [f"{result['name']}: {result['ratio']:.1f}x (target {result['target']:g}x)"]
    for case in result["cases"]:
        rates = ", ".join(f"{who} {rate:,.2f}" for who, rate in case["rates"].items())
        lines.append(f"  {case['case']}: {rates} {case['unit']}")
        lines += [
            "    against {against}, {of}: {value:.4g}".format(**check)
            + " FAILED" * (not check["passed"])
            for check in case["checks"]
        ]
    rest = list(result)[list(result).index("cases") + 1 :]
    return "\n".join([*lines, *(f"  {key}: {result[key]}" for key in rest)])


if __name__ == "__main__":
    typer.run(main)
