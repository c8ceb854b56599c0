"""The figures of a run so far. They are saved with its state, so a resumed run loses none."""

from typing import Any

from pydantic import BaseModel


class Means(BaseModel):
    """Each figure's mean over the steps that had it."""

    sums: dict[str, float] = {}
    counts: dict[str, int] = {}

    def add(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self.sums[name] = self.sums.get(name, 0) + value
            self.counts[name] = self.counts.get(name, 0) + 1

    def result(self) -> dict[str, float]:
        return {name: total / self.counts[name] for name, total in self.sums.items()}


class History(BaseModel):
    step: int = 0  # steps done
    seconds: float = 0
    precisions: list[str] = []  # several, if it was resumed in another
    recent: Means = Means()
    overall: Means = Means()
    training: list[dict[str, Any]] = []
    validation: list[dict[str, Any]] = []

    def record(self, figures: dict[str, float], seconds: float) -> None:
        self.step += 1
        self.seconds += seconds
        self.recent.add(figures)
        self.overall.add(figures)

    def close_interval(self) -> dict[str, float]:
        """The means since the last call, which also join the training curve."""
        means, self.recent = self.recent.result(), Means()
        self.training.append({"step": self.step, **means})
        return means

    def touched(self) -> dict[str, float]:
        """The share of rows that each method acted on."""
        means = self.overall.result().items()
        return {k.removeprefix("touched/"): v for k, v in means if k.startswith("touched/")}
