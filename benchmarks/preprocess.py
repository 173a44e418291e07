"""`data preprocess` on the corpus, against bare tokenization of the text that it renders."""

import json
from pathlib import Path

from benchmarks.measure import SOUP, arguments, compare, corpus, peak_megabytes, scratch, seconds
from soup_tui import engine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main():
    given = arguments(__doc__, copies=10)
    with scratch():
        text, masker = corpus(given.shared), engine.Masker(MODEL)
        Path("corpus.jsonl").write_bytes(text)
        chats = [
            [
                {"role": "user", "content": "\n".join(filter(None, (row["instruction"], row["input"])))},
                {"role": "assistant", "content": row["output"]},
            ]
            for row in map(json.loads, text.splitlines())
        ]
        rendered = masker.tokenizer.apply_chat_template(chats, tokenize=False)
        floor = seconds(
            lambda: masker.tokenizer.backend_tokenizer.encode_batch(rendered, add_special_tokens=False), 1
        )
        command, peaks = [*SOUP, "data", "preprocess", "corpus.jsonl", "--model", MODEL], []
        compare(
            "preprocess", seconds(lambda: peaks.append(peak_megabytes(command)), 1), "encode_batch", floor
        )
        print(f"again, from the cache: {seconds(command, 1):.2f} s; memory: {peaks[0]:.0f} MB", flush=True)
        if given.copies > 1:
            Path("corpus.jsonl").write_bytes(text * given.copies)
            print(f"memory at {given.copies} times the rows: {peak_megabytes([*command, '--force']):.0f} MB")


if __name__ == "__main__":
    main()
