"""A llama.cpp that is unfit for this processor gives an error or a notice, and no "Illegal instruction"."""

import platform
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import SMALL_MODEL, oczy

from oczy.core.errors import OczyError
from oczy.model.llamacpp import llama, processor
from oczy.model.llamacpp.processor import amx_is_broken, check_processor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the check is Linux's")
MEND = f"{sys.executable} -m pip install --force-reinstall --no-deps --no-cache-dir llama-cpp-python=="
ABSENT = "avx2" if platform.machine() == "aarch64" else "sve"


def library(folder, source):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libggml-cpu.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LLAMA_CPP_LIB_PATH": str(folder)}


def test_the_installed_build_passes_here_and_not_where_its_instructions_are_missing(monkeypatch):
    check_processor()
    monkeypatch.setattr(processor, "__cpu_features__", dict.fromkeys(processor.__cpu_features__, False))
    with pytest.raises(OczyError, match=r"lacks \(.*(AVX2|DOTPROD)"):
        check_processor()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (f"int ggml_cpu_has_{ABSENT}() {{ return 1; }}", f"({ABSENT.upper()})"),
        (
            "#include <signal.h>\n__attribute__((constructor)) void f() { raise(SIGILL); }",
            "(it cannot even be",
        ),
    ],
    ids=["one instruction set is missing", "loading it is fatal"],
)
def test_a_command_names_the_cause_and_the_remedy(tmp_path, small_model, server, source, cause):
    env = library(tmp_path, source) | server.env
    done = oczy(tmp_path / "home", "run", "--model", SMALL_MODEL, "--limit", "2", env=env)
    assert done.returncode == 2
    assert cause in (message := done.stderr.splitlines()[-1])
    assert MEND in message


def test_the_amx_probe_runs_to_its_end_on_the_installed_build():
    probe = Path(processor.__file__).with_name("amx_probe.py")
    done = subprocess.run([sys.executable, "-I", "-S", probe, processor._library()], capture_output=True)
    assert done.returncode == (-signal.SIGILL if amx_is_broken() else 0), done.stderr


def test_a_build_that_crashes_on_amx_is_named_with_its_remedy(tmp_path, monkeypatch, capsys):
    crashing = "#include <signal.h>\nvoid ggml_backend_cpu_reg() { raise(SIGILL); }"
    monkeypatch.setenv(*library(tmp_path, crashing).popitem())
    monkeypatch.setattr(processor, "has_feature", lambda feature: False)
    assert not amx_is_broken.__wrapped__()
    monkeypatch.setattr(processor, "has_feature", lambda feature: True)
    assert amx_is_broken.__wrapped__()
    assert f"CXXFLAGS='-fno-tree-dse -fno-dse' {MEND}" in capsys.readouterr().err


def test_the_model_gives_the_same_states_without_amx(small_model, monkeypatch):
    def states():
        with closing(llama.Llama(small_model, context=256, sequences=1, threads=1)) as model:
            tokens = model.tokenize("The tiles are set up before the first batch.")
            return model.decode([llama.Slot(token, at, [0]) for at, token in enumerate(tokens)], [4])

    usual = states()
    monkeypatch.setattr(llama, "amx_is_broken", lambda: True)
    assert np.corrcoef(usual[1:].ravel(), states()[1:].ravel())[0, 1] > 0.99


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.skipif(not processor.__cpu_features__["AVX512F"], reason="needs a build for AVX-512")
def test_a_build_for_avx512_on_an_emulated_processor_with_avx2(home):
    emulated = ["qemu-x86_64", "-cpu", "Haswell-noTSX", sys.executable, "-m", "oczy"]
    command = ["env", f"OCZY_HOME={home}", *emulated, "serve", "--run", "first", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 2
    assert "lacks (AVX512" in done.stderr
    assert MEND in done.stderr
