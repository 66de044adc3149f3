"""A search's worker process: it fits each candidate into the budget, and trains it briefly."""

import sys
import time
from bisect import bisect_left
from dataclasses import dataclass

import torch
from optuna import Study, Trial, TrialPruned
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.budget import require_within_budget
from pipeline.experiments.search_space import (
    CHANNEL_COUNTS,
    ParamChanges,
    apply_changes,
    build_search_space,
    decode_point,
)
from pipeline.experiments.study import list_data_directories, load_study, open_storage
from pipeline.networks.classifier import Classifier
from pipeline.params.task import TaskParams
from pipeline.schemas.metrics import DeviceCost
from pipeline.training.classifier import fit_classifier

STEP_COUNT_DIVISOR, MIN_STEP_COUNT, EPOCH_COUNT = 10, 1000, 5  # of a trial's short schedule
LOSS_WEIGHT = 0.02  # to order trials whose accuracies differ by only a window or two
CHANNELS_KEY = "model.channels"


def _suggest_value(trial: Trial, key: str, distribution: BaseDistribution) -> object:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(key, distribution.choices)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(key, distribution.low, distribution.high, step=distribution.step)
    return trial.suggest_float(key, **vars(distribution))


@dataclass(frozen=True)
class _Objective:
    task_name: str
    task: TaskParams
    train: Corpus
    validation: Corpus
    deadline_s: float

    def _estimate_cost(self, changes: ParamChanges) -> DeviceCost | PipelineError:
        """Return the error if the candidate is invalid or exceeds the budget."""
        try:
            task = apply_changes(self.task, changes)
            return require_within_budget(self.task_name, task, self.train.index)
        except PipelineError as error:
            return error

    def _shrink_to_budget(self, changes: ParamChanges) -> tuple[ParamChanges, DeviceCost]:
        """Remove channels until it fits, since the best candidates use almost the whole budget."""
        if isinstance(result := self._estimate_cost(changes), DeviceCost):
            return changes, result
        channels = changes.get(CHANNELS_KEY)  # a custom network has no such key
        candidates = [
            changes | {CHANNELS_KEY: count}
            for count in CHANNEL_COUNTS
            if isinstance(channels, int) and count < channels
        ]
        costs = dict[int, DeviceCost | PipelineError]()

        def exceeds_budget(index: int) -> bool:
            costs[index] = self._estimate_cost(candidates[index])
            return not isinstance(costs[index], DeviceCost)

        widest_index = bisect_left(range(len(candidates)), True, key=exceeds_budget) - 1
        if not isinstance(cost := costs.get(widest_index), DeviceCost):
            raise result
        return candidates[widest_index], cost

    def _train_candidate(self, trial: Trial, task: TaskParams) -> float:
        """Run a whole learning-rate cycle in a fraction of the steps, and return the score."""
        full_step_count = task.train.epochs * task.train.steps_per_epoch
        step_count = max(
            full_step_count // STEP_COUNT_DIVISOR, min(full_step_count, MIN_STEP_COUNT)
        )
        schedule = {"epochs": EPOCH_COUNT, "steps_per_epoch": -(-step_count // EPOCH_COUNT)}
        torch.manual_seed(task.train.seed)
        model = Classifier.from_params(task, self.train.index)
        params = task.train.model_copy(update=schedule | {"fine_tune_epochs": 0})
        short_task = task.model_copy(update={"train": params})
        for epoch in fit_classifier(model, self.train, self.validation, short_task):
            score = epoch.validation_accuracy - LOSS_WEIGHT * epoch.validation_loss
            trial.set_user_attr("accuracy", round(epoch.validation_accuracy, 4))
            trial.report(score, epoch.epoch)
            is_last = epoch.epoch >= EPOCH_COUNT
            if not is_last and (trial.should_prune() or time.time() > self.deadline_s):
                raise TrialPruned
        return score

    def __call__(self, trial: Trial) -> float:
        space = build_search_space(self.task)
        point = {key: _suggest_value(trial, key, space[key]) for key in space}
        try:
            changes, cost = self._shrink_to_budget(decode_point(point))
            trial.set_user_attr("changes", changes)
            trial.set_user_attr("cost", cost.model_dump())
            return self._train_candidate(trial, apply_changes(self.task, changes))
        except PipelineError as error:
            trial.set_user_attr("dropped", str(error))
            raise TrialPruned from error


def _log_trial(_: Study, trial: FrozenTrial) -> None:
    attributes = trial.user_attrs
    if "dropped" in attributes:
        result = f"dropped: {attributes['dropped']}"
    else:
        result = f"{attributes['accuracy']:.1%}{', pruned' * (trial.state == TrialState.PRUNED)}"
    print(f"trial {trial.number}: {result}", file=sys.stderr)


def run_worker(
    storage_url: str | None,
    study_name: str,
    task_name: str,
    task: TaskParams,
    deadline_s: float,
    max_trial_count: int | None,
) -> None:
    """Run trials on one thread, until `time.time()` passes `deadline_s` or the count is reached."""
    torch.set_num_threads(1)
    train, validation = map(Corpus.open, list_data_directories(task_name))
    load_study(open_storage(storage_url), study_name).optimize(
        _Objective(task_name, task, train, validation, deadline_s),
        n_trials=max_trial_count,
        timeout=deadline_s - time.time(),
        callbacks=[_log_trial],
    )
