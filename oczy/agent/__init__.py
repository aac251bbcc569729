"""The assistant: its prompts, its memories, and the modulators that say how much it learns.

It knows only what a deployed assistant would, so it lies below the experiment, which has the answers.
"""
