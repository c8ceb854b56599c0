"""Runs contenders in turns, and compares their rates and results."""

import os
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from vqar_pipeline.core.device import best_device, best_dtype
from vqar_pipeline.core.memory import reuse_freed_memory
from vqar_pipeline.core.progress import console, log


class Contender(Protocol):
    """Set up and warmed by its constructor, which is not timed."""

    def turn(self, number: int) -> int:
        """Do a share of the work, and return how many units it was."""

    def result(self) -> Any:
        """What the case's check compares."""


class Check(NamedTuple):
    value: float
    least: float = -float("inf")
    most: float = float("inf")


@dataclass
class Case:
    name: str
    unit: str
    # `vqar`, `baseline`, and any stronger rivals.
    contenders: dict[str, Callable[[], Contender]]
    # Of vqar's result and one rival's.
    compare: Callable[[Any, Any], dict[str, Check]]
    turns: int = 3


def run(name: str, target: float, cases: Iterable[Case]) -> dict[str, Any]:
    results = [_run_case(name, case) for case in cases]
    return {
        "name": name,
        "ratio": min(result["ratios"]["baseline"] for result in results),
        "target": target,
        "agree": all(check["passed"] for result in results for check in result["checks"]),
        "cases": results,
        "hardware": hardware(),
    }


def _run_case(name: str, case: Case) -> dict[str, Any]:
    # A process each, so that vqar's thread and allocator settings neither help nor hurt a rival.
    with ExitStack() as stack:
        pools = {who: stack.enter_context(fresh_process()) for who in case.contenders}
        for started in [
            pools[who].submit(_start, who, make) for who, make in case.contenders.items()
        ]:
            started.result()
        by_turn = defaultdict(list)
        for number in range(case.turns):
            for who, pool in pools.items():
                by_turn[who].append(pool.submit(_turn, number).result())
                log(f"{name}, {case.name}: {who} {by_turn[who][-1]:,.2f} {case.unit}/s")
        found = {who: pool.submit(_result).result() for who, pool in pools.items()}
    rates = {who: statistics.median(each) for who, each in by_turn.items()}
    rivals = [who for who in rates if who != "vqar"]
    checks = [
        {"of": what, "against": who, "value": float(value), "passed": bool(least <= value <= most)}
        for who in rivals
        for what, (value, least, most) in case.compare(found["vqar"], found[who]).items()
    ]
    return {
        "case": case.name,
        "unit": f"{case.unit}/s",
        "rates": rates,
        "ratios": {who: rates["vqar"] / rates[who] for who in rivals},
        "checks": checks,
    }


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


_contender: Contender


def _start(who: str, make: Callable[[], Contender]) -> None:
    global _contender
    console.quiet = True
    if who == "vqar":
        reuse_freed_memory()  # as the command does
    _contender = make()


def _turn(number: int) -> float:
    started = time.perf_counter()
    units = _contender.turn(number)
    if best_device().type == "cuda":
        torch.cuda.synchronize()
    return units / (time.perf_counter() - started)


def _result() -> Any:
    return _contender.result()


def hardware() -> str:
    device, listing = best_device(), Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    parts = [f"{os.cpu_count()} cores of {names[0] if names else platform.processor()}"]
    parts += [torch.cuda.get_device_name()] if device.type == "cuda" else []
    precision = str(best_dtype(device)).removeprefix("torch.")
    return ", ".join([*parts, precision, f"torch {torch.__version__}"])
