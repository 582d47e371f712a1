"""Compares the server's greedy answers with those of Hugging Face's transformers.

    reference.py recorded      the tiny model, against recorded.jsonl
    reference.py record        writes that file, with transformers
    reference.py FOLDER        the model in that folder and the tiny one, against transformers

The logits have to match too, so a prompt that is tokenized differently is noticed.
"""

import importlib
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tiny_gpt2
from serving import Client, Job, Lines

RECORDED = Path(__file__).with_name("recorded.jsonl")
TOLERANCE = 1e-3
PROMPTS = [
    "The capital of France is",
    "Once upon a time, there was a little robot who",
    "x",
    "They're here; it's 123 a1 aaaaaaa!!! HE'S in yes!",
    "  two  spaces   and\ttabs \n\n\nthe end  ",
    "café 12€ naïve\u00a0\u00a0\u00a0x \u180e\u0085 ²Ⅷ",
    "日本語のテキスト、",
    "I love it 😀😀 😀",
    'one <|endoftext|> "two\\" <|endoftext|><|endoftext',
    "the rain in the north " * 5,
]


def answers_of_transformers(folder: Path, max_tokens: int) -> list[dict[str, Any]]:
    transformers = importlib.import_module("transformers")
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    answers = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        count = inputs.input_ids.shape[1]
        output = model.generate(
            **inputs,
            max_new_tokens=max_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
            pad_token_id=model.config.eos_token_id,
        )
        tokens = output.sequences[0, count:].tolist()
        answers.append(
            {
                "prompt_tokens": count,
                "tokens": tokens,
                "scores": [round(logits.max().item(), 4) for logits in output.logits],
                "text": tokenizer.decode(tokens, skip_special_tokens=True),
                "finish": "stop" if tokens[-1] == model.config.eos_token_id else "length",
            }
        )
    return answers


def answers_of_server(folder: Path, ranks: int, max_tokens: int, at_once: int) -> list[Lines]:
    def ask(prompt: str) -> Lines:
        with Client(job.port) as client:
            return client.generate({"prompt": prompt, "max_tokens": max_tokens})

    with Job(folder, ranks) as job, ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(ask, PROMPTS))


def compare(folder: Path, expected: list[dict[str, Any]], max_tokens: int) -> None:
    alone, worst = answers_of_server(folder, 1, max_tokens, at_once=1), 0.0
    for prompt, (*lines, last), want in zip(PROMPTS, alone, expected, strict=True):
        got = {
            **last,
            "tokens": [line["token"] for line in lines],
            "text": "".join(line["text"] for line in lines),
        }
        assert {**got, "scores": want["scores"]} == want, f"{prompt!r}:\n{got}\n{want}"
        errors = (abs(a["score"] - b) for a, b in zip(lines, want["scores"], strict=True))
        worst = max(worst, *errors)
        assert worst < TOLERANCE, f"{prompt!r}: a logit is off by {worst}"

    # Shares are uneven with 5 ranks, and some ranks have none of the tiny model's heads.
    for ranks in (2, 5):
        together = answers_of_server(folder, ranks, max_tokens, at_once=len(PROMPTS))
        assert together == alone, f"{ranks} ranks give other bits than one"
    count = sum(len(answer["tokens"]) for answer in expected)
    print(f"{folder.name}: {count} tokens are equal, and the logits are within {worst:.1g}")


def main(what: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tiny = tiny_gpt2.write(Path(scratch) / "tiny")
        if what == "record":
            answers = answers_of_transformers(tiny, 16)
            RECORDED.write_text("".join(f"{json.dumps(answer)}\n" for answer in answers))
        elif what == "recorded":
            compare(tiny, [json.loads(line) for line in RECORDED.read_text().splitlines()], 16)
        else:
            for folder, max_tokens in ((tiny, 40), (Path(what), 64)):
                compare(folder, answers_of_transformers(folder, max_tokens), max_tokens)


if __name__ == "__main__":
    main(*sys.argv[1:])
