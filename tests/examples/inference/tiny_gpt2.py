"""Writes a GPT-2 with random weights and a small vocabulary, in the files of a real one."""

import array
import json
import math
import random
from pathlib import Path

HEADS, WIDTH, LAYERS, POSITIONS = 3, 48, 2, 128
END = "<|endoftext|>"
# "Ġ" spells a space and "Ċ" a newline. Some merges overlap, and some would cross a word's edge.
MERGES = (
    "Ġ t|h e|Ġt he|i n|e r|Ġ a|a a|aa aa|o n|r e|' s|' re|Ġ Ġ|Ċ Ċ|1 2|12 3|a 1|! !|Ã ©|â Ĥ|âĤ ¬|"
    "e Ġ|Ġ 1|' S|Ġ <|Â ł|Âł Âł|s !"
)


def vocabulary() -> list[str]:
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    singles = [chr(code) for code in [*printable, *range(0x100, 0x200 - len(printable))]]
    return [*singles, *(pair.replace(" ", "") for pair in MERGES.split("|")), END]


def shapes() -> dict[str, list[int]]:
    modules = {"ln_f": [WIDTH]}
    for layer in range(LAYERS):
        modules |= {
            f"h.{layer}.ln_1": [WIDTH],
            f"h.{layer}.attn.c_attn": [WIDTH, 3 * WIDTH],
            f"h.{layer}.attn.c_proj": [WIDTH, WIDTH],
            f"h.{layer}.ln_2": [WIDTH],
            f"h.{layer}.mlp.c_fc": [WIDTH, 4 * WIDTH],
            f"h.{layer}.mlp.c_proj": [4 * WIDTH, WIDTH],
        }
    return {
        "wte.weight": [len(vocabulary()), WIDTH],
        "wpe.weight": [POSITIONS, WIDTH],
        **{f"{name}.weight": shape for name, shape in modules.items()},
        **{f"{name}.bias": shape[-1:] for name, shape in modules.items()},
    }


def safetensors(seed: int) -> bytes:
    draw = random.Random(seed).random
    header, data = {}, array.array("f")
    for name, shape in shapes().items():
        mean, start = int("ln_" in name and name.endswith("weight")), 4 * len(data)
        data.extend(mean + 0.6 * (draw() - 0.5) for _ in range(math.prod(shape)))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, 4 * len(data)]}
    text = json.dumps(header).encode()
    text += b" " * ((1 - len(text)) % 4)  # the data is not aligned, as in distilgpt2's file
    return len(text).to_bytes(8, "little") + text + data.tobytes()


def write(folder: Path, seed: int = 3) -> Path:
    tokens = vocabulary()
    config = {
        "model_type": "gpt2",
        "n_embd": WIDTH,
        "n_head": HEADS,
        "n_layer": LAYERS,
        "n_positions": POSITIONS,
        "layer_norm_epsilon": 1e-5,
        "vocab_size": len(tokens),
        "bos_token_id": tokens.index(END),
        "eos_token_id": tokens.index(END),
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_bytes(f"#version: 0.2|{MERGES}|".replace("|", "\n").encode())
    (folder / "model.safetensors").write_bytes(safetensors(seed))
    return folder
