"""Agents for Harbor that talk to `oczy serve`, and an environment that needs no Docker.

It runs in Harbor's Python, so it imports nothing of oczy, and only what Harbor itself depends on.
"""

from oczy_harbor.agents import WithMemory, WithoutMemory
from oczy_harbor.environment import LocalEnvironment

__all__ = ["LocalEnvironment", "WithMemory", "WithoutMemory"]
