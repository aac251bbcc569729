"""oczy finds where users correct an assistant, teaches it those corrections, and checks that it helped.

The supported interfaces are the command line, the flows' parameters, the SQL views and the names
exported here. Every submodule is internal and may change in any release.
"""

from oczy.api import RunResult, run, sql, view
from oczy.core import __version__
from oczy.core.errors import OczyError

__all__ = ["OczyError", "RunResult", "__version__", "run", "sql", "view"]
