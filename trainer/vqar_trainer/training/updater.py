"""One update of the weights, over accumulated passes and processes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vqar_pipeline.core.device import best_dtype
from vqar_pipeline.core.memory import memory_advice
from vqar_pipeline.core.processes import Processes
from vqar_pipeline.errors import VqarError
from vqar_trainer.data.resident import ResidentFeatures
from vqar_trainer.data.samplers import Rows, Sampler
from vqar_trainer.methods.step import Step
from vqar_trainer.runs.config import TrainConfig
from vqar_trainer.training.compiling import compile_layers
from vqar_trainer.training.objective import Objective
from vqar_trainer.training.optimiser import Optimiser

# By then torch has reserved about as much memory as the steps take.
UPDATES_TO_SETTLE = 8
LESS_MEMORY = (
    "Raise `accumulate`, which splits each batch into passes, and the run resumes. "
    "Or start anew with a lower `batch_size` or a smaller `model`."
)


class Updater:
    @memory_advice("setting the model up", "Choose a smaller `model`.")
    def __init__(
        self, objective: Objective, sampler: Sampler, config: TrainConfig, processes: Processes
    ) -> None:
        self.sampler, self.config, self.processes = sampler, config, processes
        by_epochs = math.ceil(config.epochs * sampler.steps_per_epoch)
        self.total_steps = config.steps or max(by_epochs, config.min_steps)
        self.dtype = best_dtype(processes.device, config.precision)
        self.objective = objective.to(processes.device).train()
        self.optimiser = Optimiser(objective, config, self.total_steps)
        compile_layers(objective, config.compile, processes.device, self.total_steps)
        self._replicated = processes.replicate(objective)
        self._updates = 0

    def steps(self, start: int = 0) -> Iterator[list[Step]]:
        """The passes of each update from `start` on, read one update ahead of their use."""
        batches = islice(enumerate(self.sampler), start, self.total_steps)
        with ThreadPoolExecutor(1) as reader:
            ahead = None
            for number, rows in batches:
                ready, ahead = ahead, reader.submit(self._passes, number, rows)
                if ready:
                    yield ready.result()
            if ahead:
                yield ahead.result()

    @memory_advice("reading a batch", "Lower `batch_size`.")
    def _passes(self, number: int, whole: Rows) -> list[Step]:
        config, processes, trainable = self.config, self.processes, self.objective.trainable
        if len(whole.group_sizes) < config.accumulate * processes.count:
            raise VqarError(
                f"A batch has {len(whole.group_sizes)} groups, too few for {processes.count} "
                f"processes of {config.accumulate} passes each. Lower `accumulate`."
            )
        passes = []
        for index in range(config.accumulate):
            peers = whole.part(index, config.accumulate)
            rows = peers.part(processes.rank, processes.count)
            batch = trainable.collate(rows, processes.device)
            draws = (config.seed, number, whole, rows)
            passes.append(Step(*draws, *batch, trainable, processes, self.total_steps, peers))
        return passes

    def gradients(self, passes: list[Step]) -> dict[str, Tensor]:
        """Accumulate the update's gradients. Returns its losses, as `loss/...`, and measures."""
        processes, device = self.processes, self.processes.device
        # Dropout too depends on the step alone, so resuming needs no generator state.
        entropy = [self.config.seed, 3, passes[0].number, processes.rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        shares: defaultdict[str, list[Tensor]] = defaultdict(list)
        while passes:
            step = passes.pop(0)  # lets go of each pass's activations in turn
            step.inputs = step.inputs.to(device)
            with processes.syncing(self._replicated, sync=not passes):
                with torch.autocast(device.type, torch.bfloat16, self.dtype == torch.bfloat16):
                    losses = self._replicated(step)
                # Each loss is already this process's share, and the replicas average.
                (torch.stack(list(losses.values())).sum() * processes.count).backward()
            figures = {f"loss/{k}": v for k, v in losses.items()} | step.measures
            for name, value in figures.items():
                shares[name].append(value.detach().float())
        totals = processes.sum(torch.stack([torch.stack(each).sum() for each in shares.values()]))
        return dict(zip(shares, totals, strict=True))

    @memory_advice("training", LESS_MEMORY)
    def update(self, passes: list[Step]) -> dict[str, float]:
        number = passes[0].number
        terms = self.gradients(passes)
        norms = {f"the gradient of {owner}": norm for owner, norm in self.optimiser.clip().items()}
        # The one point in a step at which the host waits for the device.
        values = torch.stack([*terms.values(), *norms.values()]).tolist()
        figures = dict(zip([*terms, *norms], values, strict=True))
        for name, value in figures.items():
            if (name in norms or name.startswith("loss/")) and not math.isfinite(value):
                raise VqarError(
                    f"Training stopped before update {number + 1}: {name} is {value}. "
                    "Lower `learning_rate` or that term's weight, or set `precision` to float32."
                )
        self.optimiser.update(number)
        self._updates += 1
        if self._updates == UPDATES_TO_SETTLE:
            self._keep_features_on_the_gpu()
        return {name: figures[name] for name in terms}

    def _keep_features_on_the_gpu(self) -> None:
        corpus, device = self.sampler.corpus, self.processes.device
        if device.type == "cuda" and corpus.store:
            free_bytes, _ = torch.cuda.mem_get_info(device)
            if ResidentFeatures.fit(corpus.store, corpus.images, free_bytes):
                corpus.resident = ResidentFeatures(corpus.store, corpus.images, device)

    def tensors(self) -> dict[str, Tensor]:
        parts = {"weights": self.objective.state_dict(), "optimiser": self.optimiser.tensors()}
        return {f"{part}/{name}": value for part in parts for name, value in parts[part].items()}

    def load(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {"weights": {}, "optimiser": {}}
        for key, value in tensors.items():
            part, name = key.split("/", 1)
            parts[part][name] = value
        self.objective.load_state_dict(parts["weights"])
        self.optimiser.load(parts["optimiser"])
