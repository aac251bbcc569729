"""GGUF files of tiny random weights, a small chat template, and scripted logits."""

import re
from contextlib import closing, contextmanager

import gguf
import numpy as np

from oczy.model.dialogue import Dialogue, DialogueMessage
from oczy.model.llamacpp.answer import Answer, Vocabulary
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.prompting import Prompter
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.seams import Sampling, StreamRequest

CONTROLS = [
    "<|im_start|>",
    "<|im_end|>",
    "[INST]",
    "[/INST]",
    "[TOOL_CALLS]",
    "[ARGS]",
    "<|return|>",
    "<|call|>",
]
USER_DEFINED = ["<tool_call>", "</tool_call>", "<think>", "</think>", "<b>", "\t\t"]
USER_DEFINED += ["<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|constrain|>"]
WORDS = ["▁", "▁▁", "▁a", "ab", "▁ab", '{"', '":', '"}', '"}}', ">[", ">[{", '",', "12", "é"]


def chatml(asking="", before=""):
    return (
        before + "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" + asking + "{% endif %}"
    )


def write_model(
    path, *, name="tiny", controls=(), user_defined=USER_DEFINED, window=None, space_prefix=True, **shape
):
    """A Llama or, with a `window`, a Gemma 3. Its SentencePiece vocabulary has every byte."""
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL, "<|endoftext|>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= dict.fromkeys([*map(chr, range(33, 127)), *WORDS], kind.NORMAL)
    tokens |= dict.fromkeys(user_defined, kind.USER_DEFINED) | dict.fromkeys(
        [*CONTROLS, *controls], kind.CONTROL
    )
    writer = gguf.GGUFWriter(path, "gemma3" if window else "llama")
    writer.add_name(name)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([float(len(text)) for text in tokens])
    writer.add_add_space_prefix(space_prefix)
    writer.add_chat_template(chatml())
    write_weights(writer, len(tokens), window, **shape)
    return path


def write_weights(writer, vocabulary, window=None, width=32, heads=2, key_heads=2, q8_0=False):
    chance, head = np.random.default_rng(0), width // heads
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(3)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    norms = {"attn_norm": width, "ffn_norm": width}
    if window:
        writer.add_sliding_window(window)
        norms |= {
            "post_attention_norm": width,
            "post_ffw_norm": width,
            "attn_q_norm": head,
            "attn_k_norm": head,
        }
    matrices = {"token_embd": vocabulary, "output": vocabulary}
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for block in range(3):
        for part, size in norms.items():
            writer.add_tensor(f"blk.{block}.{part}.weight", np.ones(size, np.float32))
        for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            matrices[f"blk.{block}.{part}"] = head * key_heads if part in ("attn_k", "attn_v") else width
    for part, rows in matrices.items():
        values = 0.25 * (32 / width) ** 0.5 * chance.standard_normal((rows, width), np.float32)
        kind = gguf.GGMLQuantizationType["Q8_0" if q8_0 else "F32"]
        writer.add_tensor(f"{part}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def tiny(folder, context=512, sequences=4, **traits):
    with closing(Llama(write_model(folder / "tiny.gguf", **traits), context, sequences, threads=1)) as llama:
        yield llama


def dialogue(*said, **fields):
    """Each message is a `DialogueMessage`, or "role: content"."""
    messages = (DialogueMessage(*it.split(": ", 1)) if isinstance(it, str) else it for it in said)
    return Dialogue(tuple(messages), **fields)


def request(max_tokens=400, owner="a", sampling=None, stops=(), cancelled=lambda: False):
    return StreamRequest(owner, max_tokens, sampling or Sampling(), stops, cancelled)


def together(pieces):
    text, reasoning = ("".join(getattr(it, part) for it in pieces) for part in ("text", "reasoning"))
    return pieces[-1]._replace(
        text=text, reasoning=reasoning, calls=tuple(c for it in pieces for c in it.calls)
    )


class Scripted:
    """Real prompts and answers, with logits that prefer a script and, where it is not allowed, are random."""

    def __init__(self, llama, source):
        self.llama, self.template = llama, ChatTemplate(llama, source)
        self.prompter, self.vocabulary = Prompter(self.template), Vocabulary(llama)
        self.pieces = [self.vocabulary.controls.get(it) or llama.piece(it) for it in range(llama.vocab_size)]

    def prompt(self, asked):
        """As text, without the spaces that SentencePiece puts after special tokens."""
        special = {it.token for it in self.template.tokenizer.special.values()}
        ids = self.prompter.prepare(asked)[0]
        return re.sub(
            b"\0 ?", b"", b"".join(self.pieces[it] + b"\0" * (it in special) for it in ids)
        ).decode()

    def answer(self, asked, script="", seed=0, **fields):
        ids, form = self.prompter.prepare(asked)
        answer, rest = Answer(form, request(**fields), len(ids)), script.encode()
        chance, pieces = np.random.default_rng(seed), []
        while not (pieces and pieces[-1].ending):
            logits = chance.random(len(self.pieces), np.float32)
            logits += [2 * len(it) * rest.startswith(it) for it in self.pieces]
            logits[self.llama.eos] += 0 if rest else 2
            pieces.append(answer.write(self.vocabulary, logits))
            rest = rest.removeprefix(self.pieces[answer.written[-1]]) if answer.written else rest
        return together(pieces)
