"""oczy measures which learning signal makes a local assistant take up its user's corrections.

The supported interfaces are the command line, the flows' parameters, the SQL views and the names
exported here. Every submodule is internal and may change in any release.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
