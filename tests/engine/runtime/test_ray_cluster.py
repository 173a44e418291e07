import json
import os
import pickle
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from soup_tui import engine
from soup_tui.engine.duplicates import partitioned
from soup_tui.engine.duplicates.scan import EVERY_THRESHOLD, find_duplicates
from soup_tui.engine.duplicates.signatures import Signer
from tests.clusters import VARIABLES, free_port, two_nodes
from tests.support import chat, write

pytestmark = pytest.mark.slow


def rows(count, seed=0):
    """Families of near duplicates, exact copies, a crowd that shares a template, and some faults."""
    rng, made = random.Random(seed), []
    words = [f"w{n}" for n in range(3000)]
    while len(made) < count:
        asked, reply = rng.sample(words, 20), rng.sample(words, 60)
        for _ in range(rng.choice([1] * 30 + [2, 3, 5, 70])):
            reply = [rng.choice(words) if rng.random() < 0.015 else word for word in reply]
            made.append(chat(" ".join(asked), " ".join(reply)))
    rng.shuffle(made)
    return [*made[:count], chat("Mail?", "ana@fernhollow.org"), chat("Hi?", ""), "{broken"]


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as started:
        yield started


def soup(*arguments):
    command = [sys.executable, "-m", "soup_tui", *map(str, arguments), "--json"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | VARIABLES
    )


def outcome(process):
    out, err = process.communicate(timeout=240)
    assert out, err
    return json.loads(out)


def busy_workers(node):
    found = []
    for each in node.children(recursive=True):
        with suppress(psutil.Error, IndexError):
            found += [each] * each.cmdline()[0].startswith("ray::_call")
    return found


def test_each_kind_of_work_gives_what_it_gives_here_though_workers_are_killed(
    cluster, tiny_tokenizer, monkeypatch
):
    address, nodes = cluster
    engine.open(write(rows(7000))).drop([5, 6000])
    write(rows(300), "other.jsonl")
    commands = [
        ("dedup", "--against", "other.jsonl", "-o", "kept.jsonl", "-f", "--allow-loss"),
        ("score",),
        ("doctor", "-m", tiny_tokenizer),
    ]
    for verb, *flags in commands:
        process = soup("data", verb, "data.jsonl", *flags, "--ray", address)
        while not (workers := busy_workers(nodes[1])):
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        workers[0].kill()
        there, kept = outcome(process), Path("kept.jsonl").read_bytes()
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path(verb).absolute()))
        assert there == outcome(soup("data", verb, "data.jsonl", *flags))
        assert there["findings"]
        assert kept == Path("kept.jsonl").read_bytes()


def test_the_token_cache_is_written_here(cluster, tiny_tokenizer):
    write(rows(2500))
    Path("soup.yaml").write_text(json.dumps({"base": tiny_tokenizer, "data": {"train": "data.jsonl"}}))
    for flags in (["-o", "there", "--ray", cluster[0]], ["-o", "here"]):
        outcome(soup("data", "preprocess", "soup.yaml", *flags))
    there, here = (
        [path.read_bytes() for path in sorted(Path(each).rglob("*.arrow"))] for each in ("there", "here")
    )
    assert len(there) > 1
    assert there == here


def test_embeddings_are_made_on_the_nodes(cluster, shared, monkeypatch):
    answer = "Wipe the chain clean first, and then put one drop of oil on each link."
    write(
        [
            chat(asked, answer)
            for asked in (
                "How do I oil a bike chain?",
                "How should I oil a bike chain?",
                "Why is the sky blue?",
            )
        ]
    )
    process = soup("data", "dedup", "data.jsonl", "--semantic", "--ray", cluster[0])
    while not any(worker.children() for node in cluster[1] for worker in busy_workers(node)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    there = outcome(process)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("fresh").absolute()))
    assert there["findings"] == outcome(soup("data", "dedup", "data.jsonl", "--semantic"))["findings"]
    assert there["dropped"] == 1


def test_a_missing_cluster_is_one_sentence(cli):
    outcome = cli("data", "validate", write(rows(1)), "--ray", f"127.0.0.1:{free_port()}")
    assert (outcome.code, "No Ray cluster can be joined" in outcome.err) == (1, True)
    assert not os.environ["SOUP_TUI_RAY"]


class OneProcess:
    """The cluster's interface, with each task run at once, so that many cases stay quick."""

    slots = 2

    def hold(self, function):
        return function

    def start(self, held, *arguments, results=1):
        return held(
            *(
                pickle.loads(each.content) if isinstance(each, partitioned.Packed) else each
                for each in arguments
            )
        )

    def in_order(self, started):
        return started


@pytest.mark.parametrize(("seed", "count"), [(1, 1), (2, 40), (3, 900), (4, 2500)])
def test_partitions_find_the_same_matches_at_every_threshold(seed, count, monkeypatch):
    data = engine.open(write(rows(count, seed)))
    data.tag(range(1, count, 9), "not a duplicate")
    here = find_duplicates(data, Signer(), EVERY_THRESHOLD)
    monkeypatch.setattr(partitioned, "Cluster", OneProcess)
    monkeypatch.setattr(partitioned, "_BATCHES_PER_TASK", 1)
    monkeypatch.setenv("SOUP_TUI_RAY", "auto")
    there = find_duplicates(data, Signer(), EVERY_THRESHOLD)
    assert (there.edges.tolist(), there.possible_conflicts) == (here.edges.tolist(), here.possible_conflicts)
