"""Trains every member of every fold of a network at once, as one wide model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.adam import adam

from oczy.core.cores import usable_cores
from oczy.core.settings import CriticSettings
from oczy.critic.calibration import calibrate
from oczy.critic.folds import MEMBERS, Flags, Floats, Split, balanced
from oczy.critic.scorers import CORRECTION, SCOPE, VALUE, Network

_SIDE_HEAD_WEIGHT = 0.1  # the value and scope heads share the layer, but must not crowd out the first
_COLUMNS_AT_ONCE = 256  # in double precision
_MIN_SPREAD = 1e-3  # relative to its size, an input that varies less than this in training is constant


@dataclass(frozen=True)
class SideTargets:
    successor: list[int | None]  # the row that follows in the conversation, if any
    over_generalised: Flags


def fit_network(
    blocks: list[Floats],
    rates: Floats | None,
    corrected: Flags,
    split: Split,
    settings: CriticSettings,
    side: SideTargets | None = None,
) -> Network:
    """`blocks` are [rows, width] each, and `rates` is [rows, folds]."""
    torch.set_num_threads(usable_cores())
    rows, folds, _ = split.trains.shape
    models, units = folds * MEMBERS, settings.hidden_units
    trains = split.trains.reshape(rows, models)
    inputs = torch.from_numpy(np.concatenate(blocks, axis=1, dtype=np.float32))
    rate = _tensor(np.zeros((rows, folds)) if rates is None else rates).repeat_interleave(MEMBERS, dim=1)

    share = torch.from_numpy(trains / np.maximum(trains.sum(axis=0), 1))
    columns = (part.double().T for part in inputs.split(_COLUMNS_AT_ONCE, dim=1))
    moments = [_standardise(part @ share, part.square() @ share) for part in columns]
    mean, scale = map(torch.cat, zip(*moments, strict=True))  # [inputs, models]
    scale /= _tensor(np.concatenate([np.full(b.shape[1], b.shape[1] ** 0.5) for b in blocks]))[:, None]
    rate_mean, rate_scale = _standardise((rate * share).sum(0), (rate.double().square() * share).sum(0))

    generator = torch.Generator().manual_seed(0)

    def parameter(before: tuple[int, ...], after: tuple[int, ...], size: float) -> Tensor:
        """Members start apart from each other, and alike in every fold."""
        start = torch.randn(*before, MEMBERS, *after, generator=generator) * size
        return torch.cat([start] * folds, dim=len(before)).requires_grad_()

    weights, rate_weights = parameter((inputs.shape[1],), (units,), 0.1), parameter((), (units,), 0.1)
    head_weights = parameter((), (units, 3), units**-0.5)
    bias, head_bias = parameter((), (units,), 0.1), parameter((), (3,), 0.0)

    def first_layer() -> tuple[Tensor, Tensor, Tensor]:
        """With each model's standardisation in its weights, one product with the raw inputs serves all."""
        scaled, rate_scaled = weights * scale[..., None], rate_weights * rate_scale[:, None]
        shift = bias - (scaled * mean[..., None]).sum(0) - rate_scaled * rate_mean[:, None]
        return scaled, rate_scaled, shift

    def forward() -> Tensor:
        scaled, rate_scaled, shift = first_layer()
        total = (inputs @ scaled.flatten(1)).view(rows, models, units) + rate[..., None] * rate_scaled + shift
        return torch.einsum("rmu,muh->rmh", total.tanh(), head_weights) + head_bias

    objective = _Objective(trains, corrected, side, settings.gamma)
    penalised = _adam([weights, rate_weights, head_weights], settings.learning_rate, settings.penalty)
    free = _adam([bias, head_bias], settings.learning_rate, 0)
    for _ in range(settings.epochs):
        objective.loss(forward()).backward()
        penalised()
        free()

    def by_fold(values: Tensor) -> Floats:
        return np.asarray(values.detach().unflatten(0, (folds, MEMBERS)).numpy())

    scaled, rate_scaled, shift = first_layer()
    logits = forward()[..., CORRECTION].detach().reshape(rows, folds, MEMBERS).numpy()
    return Network(
        weights=np.ascontiguousarray(by_fold(scaled.transpose(0, 1)).swapaxes(1, 2)),
        rate_weights=by_fold(rate_scaled),
        bias=by_fold(shift),
        head_weights=by_fold(head_weights),
        head_bias=by_fold(head_bias),
        calibration=calibrate(logits, corrected, split),
    )


def _adam(parameters: list[Tensor], rate: float, penalty: float) -> Callable[[], None]:
    """Its step, on torch's function: the class spends two seconds on importing the compiler."""
    means, squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
    steps = [torch.zeros(()) for _ in parameters]
    fixed: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}

    @torch.no_grad()
    def step() -> None:
        slopes = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        adam(
            parameters, slopes, means, squares, [], steps, fused=True, lr=rate, weight_decay=penalty, **fixed
        )
        for each in parameters:
            each.grad = None

    return step


class _Objective:
    """The sum of all models' losses. No term mixes two models, so each trains as it would alone."""

    def __init__(self, trains: Flags, corrected: Flags, side: SideTargets | None, gamma: float) -> None:
        self._classes = [(CORRECTION, _tensor(corrected), _tensor(balanced(trains, corrected)))]
        self._side, self._gamma = side, gamma
        if side:
            weights = balanced(trains & corrected[:, None], side.over_generalised) * _SIDE_HEAD_WEIGHT
            self._classes.append((SCOPE, _tensor(side.over_generalised), _tensor(weights)))
            self._next = [row if after is None else after for row, after in enumerate(side.successor)]
            self._continues = _tensor(np.array([after is not None for after in side.successor]))[:, None]
            self._reward = _tensor(1 - 2.0 * corrected)[:, None]
            steps = trains & trains[self._next]  # a step into a held-out group teaches nothing
            self._step_weights = _tensor(steps / np.maximum(steps.sum(axis=0), 1)) * _SIDE_HEAD_WEIGHT

    def loss(self, heads: Tensor) -> Tensor:
        terms = [
            binary_cross_entropy_with_logits(
                heads[..., head], labels[:, None].expand_as(weights), weights, reduction="sum"
            )
            for head, labels, weights in self._classes
        ]
        if self._side:
            value = heads[..., VALUE]
            target = self._reward + self._gamma * self._continues * value.detach()[self._next]  # TD(0)
            terms.append((self._step_weights * (value - target).square()).sum())
        return torch.stack(terms).sum()


def _standardise(mean: Tensor, mean_square: Tensor) -> tuple[Tensor, Tensor]:
    spread = (mean_square - mean.square()).clamp(min=0).sqrt()
    return mean.float(), torch.where(spread > _MIN_SPREAD * mean.abs(), 1 / spread, 0).float()


def _tensor(values: Floats | Flags) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
