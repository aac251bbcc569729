"""Trains the adapter on the examples."""

from oczy.consolidation.examples import Example
from oczy.consolidation.training import tokenized, train
from oczy.core.settings import Settings
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    examples = (Example(**row) for row in inputs.read("examples", "adapter_examples").iter_rows(named=True))
    samples, checkpoint = tokenized(examples, inputs.model.trainable), inputs.work / "checkpoint.safetensors"
    train(samples, inputs.base, settings.adapter, settings.seeds[0], out.folder, checkpoint, inputs.deadline)
