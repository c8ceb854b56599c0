"""`python -m benchmarks.scale`: every command's time and memory, up to the size of VQA v2."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import psutil
import typer

from benchmarks import vqa_v2_shape
from benchmarks.harness import fresh_process, hardware
from vqar_pipeline.core.progress import log

SHARES = [0.002, 0.1, 1.0]
MEMORY_LIMIT_GB = 4
# How much longer a question may take at one size than at the size before: timing noise.
SLACK = 1.2
# So that a CPU answers all the questions in minutes. A model's width adds no memory to a question.
NARROW = "architecture={width: 64, hidden: 64, text_layers: 0, joint_layers: 1}"
READ_ARTIFACTS = """
from vqar_pipeline.api import Artifacts
artifacts = Artifacts("workspace")
for image in artifacts.rephrasings("train")["image_id"][:100].to_pylist():
    artifacts.regions(image)
"""
READ_BATCHES = """
from itertools import islice
from vqar_trainer.api import Batches
for batch in islice(Batches("workspace", replace="background"), 200):
    pass
"""
COMMANDS = {
    "import-questions": "import-questions questions.json --annotations annotations.json",
    "build-batches --mode rephrase": "build-batches --mode rephrase --candidates found.parquet",
    "build-batches --mode similar": "build-batches --mode similar",
    "index-overlap": "index-overlap",
    "train, 200 steps of robust": "train --model mmt-small --steps 200",
    "evaluate RUN": "evaluate narrow --split train",
    "evaluate --predictions": "evaluate --split train --predictions "
    "workspace/runs/narrow/predictions/train.json",
    "report": "report narrow --split train",
    "export": "export --out set",
    "export --format vqa-json": "export --format vqa-json --out set-json",
    "status": "status",
    "split": "split",
}


class Cost(NamedTuple):
    seconds: float
    private_gb: float


def measure(folder: Path, *arguments: str) -> Cost:
    """Private memory leaves out mapped files and the page cache. Child processes count."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=output, stderr=output
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info() for each in [process, *process.children()]]
                peak = max(peak, sum(size.rss - getattr(size, "shared", 0) for size in sizes))
            time.sleep(0.05)
        if process.returncode:
            output.seek(0)
            log(output.read())
            raise subprocess.CalledProcessError(process.returncode, arguments)
    return Cost(time.perf_counter() - started, peak / 1e9)


def costs(folder: Path, share: float) -> Iterator[tuple[str, Cost]]:
    def vqar(command: str, *more: str) -> Cost:
        return measure(folder, "-m", "vqar_cli", *command.split(), *more)

    with fresh_process() as pool:  # which takes its memory with it
        pool.submit(vqa_v2_shape.write_questions, folder, share).result()
    # A dump is nearly three times its store, so each part is deleted once it is in.
    parts = [vqar(f"import-features {dump}") for dump in vqa_v2_shape.dumps(folder, share)]
    yield "import-features", Cost(sum(p.seconds for p in parts), max(p.private_gb for p in parts))
    for title, command in COMMANDS.items():
        if title == "evaluate RUN":
            vqar("train --recipe baseline --model mmt-small --name narrow --steps 50 --set", NARROW)
        yield title, vqar(command)
    yield "Python: Artifacts", measure(folder, "-c", READ_ARTIFACTS)
    yield "Python: 200 Batches", measure(folder, "-c", READ_BATCHES)


def main(
    shares: Annotated[list[float] | None, typer.Argument(help="Of VQA v2's size.")] = None,
    folder: Annotated[Path | None, typer.Option(help="For scratch files: up to 20 GB.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Fails if a command takes 4 GB, or if its time grows faster than the data."""
    shares = sorted(shares or SHARES)
    commands: dict[str, list[Cost]] = {}
    for share in shares:
        scratch = Path(tempfile.mkdtemp(dir=folder))
        try:
            for title, cost in costs(scratch, share):
                commands.setdefault(title, []).append(cost)
                log(f"{share:g}: {title}: {cost.seconds:.1f} s, {cost.private_gb:.2f} GB")
        finally:
            shutil.rmtree(scratch)
    result: dict[str, Any] = {
        "name": "scale",
        "shares": shares,
        "commands": {k: [cost._asdict() for cost in each] for k, each in commands.items()},
        "too_large": [
            k for k, each in commands.items() if max(gb for _, gb in each) >= MEMORY_LIMIT_GB
        ],
        "too_slow": [k for k, each in commands.items() if _outgrows(each, shares)],
        "hardware": hardware(),
    }
    print(json.dumps(result) if as_json else _as_text(commands, result))
    raise typer.Exit(bool(result["too_large"] or result["too_slow"]))


def _outgrows(each: list[Cost], shares: list[float]) -> bool:
    per_unit = [cost.seconds / share for cost, share in zip(each, shares, strict=True)]
    return any(later > SLACK * earlier for earlier, later in pairwise(per_unit))


def _as_text(commands: dict[str, list[Cost]], result: dict[str, Any]) -> str:
    lines = [
        f"{title:32}" + "".join(f"{seconds:8.1f} s {gb:5.2f} GB" for seconds, gb in each)
        for title, each in commands.items()
    ]
    return "\n".join([*lines, *(f"{k}: {v}" for k, v in result.items() if k != "commands")])


if __name__ == "__main__":
    typer.run(main)
