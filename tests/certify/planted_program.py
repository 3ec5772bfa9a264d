"""The reference on the pipe, with three ops. Its argument says what it does on meeting a `mul`."""

import json
import os
import sys
import time
from pathlib import Path

from tapelaws.backends import load
from tapelaws.backends.serving import served

MARKUP = "<script>alert(1)</script>]]>&\x1b[2J\x00"
fault, reference = sys.argv[1], load("reference")
for line in sys.stdin.buffer:
    request = json.loads(line)
    [answer] = served(reference, [line])
    if request["kind"] == "hello":
        answer = {
            "name": MARKUP,
            "ops": ["leaf", "add", "mul", "sum"],
            "layouts": ["u32"],
            "rules": {"sgd": ["lr"]},
        }
    elif fault == "log":
        print(json.dumps(request), file=open("requests", "a"))  # noqa: PTH123, SIM115
    elif any(node["op"] == "mul" for node in request.get("nodes", [])):
        print(f"last words {MARKUP}", file=sys.stderr, flush=True)
        if fault == "dies":
            os.kill(os.getpid(), 11)
        if fault == "hangs":
            time.sleep(1000)
        if fault == "hangs_once":  # On the first such case, whenever it comes. It is slow on the others.
            if not Path("hung").exists():
                Path("hung").write_bytes(line)
            time.sleep(1000 if line == Path("hung").read_bytes() else 0.6)
        if fault == "chatters":
            print("debug: mul")
        answer = {
            "refuses": {"refused": MARKUP},
            "declines": {"unsupported": "mul"},
            "garbles": {"values": 3},
            "shortens": {"values": [], "grads": []},
        }.get(fault, answer)
    print(json.dumps(answer), flush=True)
