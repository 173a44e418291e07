"""The request rate against a server that takes 200 ms, as a share of what its concurrency allows."""

import argparse
import asyncio
import json
import sys
import time

from benchmarks.measure import SOUP, scratch

LATENCY, CONCURRENCY = 0.2, 64
RECIPE = json.dumps({"template": "Prompt {variant}", "axes": {"task": ["t"], "topic": ["u"]}})


async def measure(requests):
    times = []

    async def answer(reader, writer):
        while not reader.at_eof():
            try:
                head = await reader.readuntil(b"\r\n\r\n")
            except asyncio.IncompleteReadError:
                break
            await reader.readexactly(int(head.lower().partition(b"content-length: ")[2].split()[0]))
            times.append(time.perf_counter())
            row = {"instruction": f"Question {len(times)}?", "output": "An answer of some length. " * 30}
            body = json.dumps({"choices": [{"message": {"content": json.dumps(row)}}]}).encode()
            await asyncio.sleep(LATENCY)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", backlog=512) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        flags = (
            f"--provider vllm --model m --base-url {url} -n {requests} --concurrency {CONCURRENCY}".split()
        )
        start = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *SOUP, "data", "generate", "-r", RECIPE, *flags, stdout=sys.stderr
        )
        assert await process.wait() == 0
        whole = time.perf_counter() - start
    ideal, asking = requests * LATENCY / CONCURRENCY, times[-1] + LATENCY - times[0]
    print(
        f"{requests / asking:.0f} requests a second: {ideal / asking:.1%} of the ideal, "
        f"{ideal / whole:.1%} with start-up"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", nargs="?", help="Not needed here.")
    parser.add_argument("--requests", type=int, default=6400)
    requests = parser.parse_args().requests
    with scratch():
        asyncio.run(measure(requests))


if __name__ == "__main__":
    main()
