"""llama.cpp's C interface: one loaded model and one context. No other module touches a pointer."""

import ctypes
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as cpp
import numpy as np
from llama_cpp._ggml import libggml

from oczy.core.errors import OczyError
from oczy.model.calls import Vector
from oczy.model.llamacpp.processor import amx_is_broken

FIRST_STEERED = 2  # llama.cpp has no control vector for the output of block 0
_LOG_ERROR = 4
_TOKENS_PER_PASS = 256
_ADAPTERS_AT_HAND = 32

_tensor_name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(("ggml_get_name", libggml))
_tensor_bytes = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)(("ggml_nbytes", libggml))
_tensor_copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("ggml_backend_tensor_get", libggml)
)

_errors: list[str] = []


@cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == _LOG_ERROR:
        _errors.append(text.decode(errors="replace").strip())


def _failure(what: str) -> OczyError:
    cause = _errors[0].rpartition("error loading model: ")[2] if _errors else "llama.cpp gave no reason"
    _errors.clear()
    return OczyError(f"{what}: {cause}")


def _library(kernels: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(kernels))
    except OSError as error:
        raise OczyError(
            f"{error}; delete this file to compile it anew, or set model.kernels=llama.cpp"
        ) from error


@dataclass
class Slot:
    """One token of a batch. Sequences that begin alike share their first slots."""

    token: int
    position: int
    sequences: list[int]
    logits: bool = False


class Special(NamedTuple):
    token: int
    control: bool  # else it is user-defined: llama.cpp finds it in any text, and prints it
    strips_left: bool  # it swallows the white space on that side
    strips_right: bool


class Llama:
    def __init__(
        self,
        path: Path,
        context: int,
        sequences: int,
        threads: int,
        gpu_layers: int = 0,
        kernels: Path | None = None,
    ) -> None:
        cpp.llama_log_set(_keep_errors, ctypes.c_void_p(0))
        cpp.llama_backend_init()
        self._kernels = _library(kernels) if kernels else None
        self._stop_at: bytes | None = None
        self._taps: dict[bytes, list[Vector]] = {}
        self._adapter: Path | None = None
        self._adapters: dict[Path, cpp.llama_adapter_lora_p] = {}  # the last used comes last
        self.seconds = 0.0  # spent in llama.cpp's forward passes
        with ExitStack() as stack:
            self._load(path, gpu_layers, stack)
            # A recurrent state cannot be shared between sequences, so those models take one at a time.
            recurrent = cpp.llama_model_is_recurrent(self._model) or cpp.llama_model_is_hybrid(self._model)
            self.sequences = 1 if recurrent else sequences
            self._open_context(context, self.sequences, threads, stack)
            # Python raises Ctrl-C in the main thread, and inside a C callback it would be lost.
            self._worker = stack.enter_context(ThreadPoolExecutor(1))
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def _load(self, path: Path, gpu_layers: int, stack: ExitStack) -> None:
        params = cpp.llama_model_default_params()
        params.n_gpu_layers = gpu_layers
        # With extra buffers llama.cpp lays weights out anew, for kernels of its own such as those for AMX.
        taken_over = self._kernels and self._kernels.oczy_is_q8_0(bytes(path))
        params.use_extra_bufts = not (taken_over or amx_is_broken())
        model = cpp.llama_model_load_from_file(bytes(path), params)
        if not model:
            raise _failure(f"{path}: cannot load this model")
        stack.callback(cpp.llama_model_free, model)
        self._model = model
        vocab = cpp.llama_model_get_vocab(model)
        assert vocab is not None
        self._vocab = vocab
        self.depth: int = cpp.llama_model_n_layer(model)
        self.width: int = cpp.llama_model_n_embd(model)
        self.vocab_size: int = cpp.llama_vocab_n_tokens(vocab)
        self.trained_context: int = cpp.llama_model_n_ctx_train(model)
        self.bos: int = cpp.llama_vocab_bos(vocab)
        self.eos: int = cpp.llama_vocab_eos(vocab)
        self.adds_bos: bool = cpp.llama_vocab_get_add_bos(vocab)
        self.chat_template: str = (cpp.llama_model_chat_template(model, None) or b"").decode()

    def _open_context(self, context: int, sequences: int, threads: int, stack: ExitStack) -> None:
        self._callback = cpp.ggml_backend_sched_eval_callback(self._on_tensor)
        params = cpp.llama_context_default_params()
        params.n_ctx = params.n_batch = context
        params.n_ubatch = min(context, _TOKENS_PER_PASS)
        params.n_seq_max = sequences
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified = True
        params.cb_eval = self._callback
        if self._kernels:
            params.cb_eval = ctypes.cast(self._kernels.oczy_on_tensor, cpp.ggml_backend_sched_eval_callback)
            params.cb_eval_user_data = ctypes.cast(self._callback, ctypes.c_void_p)
        handle = cpp.llama_init_from_model(self._model, params)
        if not handle:
            raise _failure(f"model.context: cannot make a context of {context} tokens")
        stack.callback(cpp.llama_free, handle)
        self._context = handle
        memory = cpp.llama_get_memory(handle)
        assert memory is not None
        self._memory = memory
        self._batch = cpp.llama_batch_init(context, 0, sequences)
        stack.callback(cpp.llama_batch_free, self._batch)

    def special_tokens(self) -> dict[str, Special]:
        control = cpp.LLAMA_TOKEN_ATTR_CONTROL | cpp.LLAMA_TOKEN_ATTR_UNKNOWN
        flags = control, cpp.LLAMA_TOKEN_ATTR_LSTRIP, cpp.LLAMA_TOKEN_ATTR_RSTRIP
        attributes = (cpp.llama_vocab_get_attr(self._vocab, token) for token in range(self.vocab_size))
        return {
            self.token_text(token): Special(token, *(bool(own & flag) for flag in flags))
            for token, own in enumerate(attributes)
            if own & (control | cpp.LLAMA_TOKEN_ATTR_USER_DEFINED)
        }

    def token_text(self, token: int) -> str:
        return cpp.llama_vocab_get_text(self._vocab, token).decode(errors="replace") if token >= 0 else ""

    def tokenize(self, text: str, *, control: bool = False) -> list[int]:
        """Without `control`, what looks like a control token is spelled out."""
        data = text.encode(errors="replace")
        count = -len(data) - 4
        while count < 0:  # the room that it needs: SentencePiece may spell a space in three tokens
            tokens = (cpp.llama_token * -count)()
            count = cpp.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, control)
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        buffer = ctypes.create_string_buffer(1024)
        size = cpp.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, False)
        return buffer.raw[:size]

    def ends_turn(self, token: int) -> bool:
        return bool(cpp.llama_vocab_is_eog(self._vocab, token))

    def clear(self) -> None:
        cpp.llama_memory_clear(self._memory, False)

    def drop(self, sequence: int, start: int = 0) -> bool:
        """Forgets a sequence from this position on. A recurrent state can only be dropped whole."""
        return bool(cpp.llama_memory_seq_rm(self._memory, sequence, start or -1, -1))

    def holds_start(self, sequence: int) -> bool:
        """With sliding-window attention, the cells that have left the window are given to other tokens."""
        return bool(cpp.llama_memory_seq_pos_min(self._memory, sequence) == 0)

    def save_sequence(self) -> bytes:
        """The state of sequence 0."""
        buffer = (ctypes.c_uint8 * cpp.llama_state_seq_get_size(self._context, 0))()
        cpp.llama_state_seq_get_data(self._context, buffer, len(buffer), 0)
        return bytes(buffer)

    def restore_sequences(self, state: bytes, count: int) -> None:
        """Empties the context, then starts `count` sequences from one shared copy of a saved state."""
        self.clear()
        buffer = (ctypes.c_uint8 * len(state)).from_buffer_copy(state)
        if not cpp.llama_state_seq_set_data(self._context, buffer, len(state), 0):
            raise _failure("cannot restore the shared prefix")
        for sequence in range(1, count):
            cpp.llama_memory_seq_cp(self._memory, 0, sequence, -1, -1)

    def steer(self, vectors: Mapping[int, Vector]) -> None:
        """From now on, adds each vector to the input of its block, in every sequence, until `steer({})`."""
        # Row r of the buffer is added to the output of block r + 1, which is the input of block r + 2.
        buffer = np.zeros((self.depth - 1, self.width), np.float32)
        for layer, vector in vectors.items():
            buffer[layer - FIRST_STEERED] += vector
        data = buffer.ctypes.data_as(ctypes.POINTER(ctypes.c_float)) if vectors else None
        first, last = min(vectors, default=0) - 1, max(vectors, default=0) - 1
        if cpp.llama_set_adapter_cvec(self._context, data, buffer.size, self.width, first, last):
            raise _failure("llama.cpp could not apply a control vector")

    def use_adapter(self, path: Path | None) -> None:
        """From now on, every sequence runs with this LoRA adapter. States that are stored do not change."""
        if path == self._adapter:
            return
        used: list[Any] = []
        if path:
            handle = self._adapters.pop(path, None) or cpp.llama_adapter_lora_init(self._model, bytes(path))
            if not handle:
                raise _failure(f"{path}: cannot load this adapter")
            self._adapters[path] = handle
            used.append(handle)
        handles = (cpp.llama_adapter_lora_p_ctypes * len(used))(*used)
        scales = (ctypes.c_float * len(used))(*(1.0 for _ in used))
        if cpp.llama_set_adapters_lora(self._context, handles, len(used), scales):
            raise _failure(f"{path}: cannot apply this adapter")
        self._adapter = path
        if len(self._adapters) > _ADAPTERS_AT_HAND:  # the rest are freed with the model
            cpp.llama_adapter_lora_free(self._adapters.pop(next(iter(self._adapters))))

    def decode(self, slots: Sequence[Slot], layers: Sequence[int]) -> Vector:
        """Runs one batch and returns the inputs of these blocks: [slots, layers * width].

        If states are wanted but no logits, the blocks past the deepest layer are skipped,
        and the sequences cannot be continued.
        """
        batch = self._batch
        batch.n_tokens = len(slots)
        for row, slot in enumerate(slots):
            batch.token[row], batch.pos[row], batch.logits[row] = slot.token, slot.position, slot.logits
            batch.n_seq_id[row] = len(slot.sequences)
            for column, sequence in enumerate(slot.sequences):
                batch.seq_id[row][column] = sequence
        # The input of a block is the output of the one before it.
        names = {layer: f"l_out-{layer - 1}".encode() for layer in layers}
        self._taps = {name: [] for name in names.values()}
        self._stop_at = names[max(layers)] if layers and not any(slot.logits for slot in slots) else None
        started = time.perf_counter()
        if self._worker.submit(cpp.llama_decode, self._context, batch).result():
            raise _failure("llama.cpp could not run a batch")
        cpp.llama_synchronize(self._context)
        self.seconds += time.perf_counter() - started
        states = np.empty((len(slots), len(layers), self.width), np.float32)
        for index, layer in enumerate(layers):
            passes = self._taps[names[layer]]
            if sum(part.size for part in passes) != len(slots) * self.width:
                raise OczyError(f"llama.cpp does not expose layer {layer} of this model's architecture")
            states[:, index] = np.concatenate(passes).reshape(len(slots), self.width)
        return states.reshape(len(slots), -1)

    def logits(self, row: int) -> Vector:
        """[vocabulary], valid until the next decode."""
        return np.ctypeslib.as_array(cpp.llama_get_logits_ith(self._context, row), (self.vocab_size,))

    def _on_tensor(self, tensor: int, asking: bool, _: object) -> bool:
        """llama.cpp asks of each tensor whether it is wanted, then shows it; False there ends the pass.

        This works for every architecture. `llama_get_embeddings_layer_inp` aborts the process on many.
        """
        name = _tensor_name(tensor)
        if asking:
            return name in self._taps
        values = np.empty(_tensor_bytes(tensor) // 4, np.float32)
        _tensor_copy(tensor, values.ctypes.data, 0, values.nbytes)
        self._taps[name].append(values)
        return bool(name != self._stop_at)
