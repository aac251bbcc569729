"""Moves notes into a LoRA adapter by self-distillation, and tests the adapter before it is served.

It sees notes and their requests, and never an expected answer or a probe.
"""

PROMPTS, ANCHORS = "weights/prompts.json", "weights/anchors.json"  # within data/
GGUF_FILE = "adapter.gguf"  # within an adapter's folder
