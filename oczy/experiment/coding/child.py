"""The program that runs one answer against its test, in a process of its own. It imports nothing of oczy."""

import json
import os
import random
import resource
import sys
from importlib import import_module

FILE_BYTES = 1 << 20  # of each file that it writes, its output included


def main() -> None:
    job = json.load(sys.stdin)
    verdict = os.fdopen(job["verdict"], "w", errors="backslashreplace")
    limits = {resource.RLIMIT_CPU: job["seconds"], resource.RLIMIT_FSIZE: FILE_BYTES, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":  # macOS does not enforce it
        limits[resource.RLIMIT_AS] = job["megabytes"] << 20
    for kind, most in limits.items():
        _, hard = resource.getrlimit(kind)
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(kind, (most, most))
    os.environ.clear()
    random.seed(0)
    sys.path.append(".")
    try:
        modules = {name: import_module(name) for name in job["modules"]}
        names = {"__name__": "__main__", **modules}
        exec(compile(job["code"], "answer", "exec"), names)
        exec(compile(job["test"], "test", "exec"), modules | {job["function"]: names[job["function"]]})
    except BaseException as error:  # `sys.exit(0)` too
        verdict.write(f"{type(error).__name__}: {error}".removesuffix(": "))
    else:
        verdict.write(job["passed"])
    verdict.flush()
    os._exit(0)  # without waiting for the answer's threads


if __name__ == "__main__":
    main()
