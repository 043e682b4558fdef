"""The PyPI client's turn in benchmarks.remote. It runs in that client's own environment."""

import json
import os
import sys
import time

import xybern


def main(arguments: str, calls: str) -> None:
    client = xybern.Xybern(api_key=os.environ["XYBERN_API_KEY"], base_url=os.environ["XYBERN_BASE_URL"])
    metadata, latencies = json.loads(arguments), []
    assert client.intercept("block_ip", arguments, metadata, "peer").decision == "allow"
    cpu = time.process_time()
    for _ in range(int(calls)):
        began = time.perf_counter()
        client.intercept("block_ip", arguments, metadata, "peer")
        latencies.append(time.perf_counter() - began)
    print(json.dumps([(time.process_time() - cpu) / int(calls), latencies]))


if __name__ == "__main__":
    main(*sys.argv[1:])
