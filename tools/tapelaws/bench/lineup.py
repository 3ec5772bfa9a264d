"""Who is timed beside whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tapelaws.backends import BUILT_IN, FRAMEWORKS
from tapelaws.backends.opening import Address
from tapelaws.bench.implementations import PEERS, Entrant
from tapelaws.bench.report import Conditions
from tapelaws.model.refusals import InvalidArgument, no_such


class Defaults(NamedTuple):
    size: str
    peers: tuple[str, ...]
    allowed_peers: tuple[str, ...]


DEVICES = {
    "cpu": Defaults("normal", PEERS, PEERS),
    "cuda": Defaults("large", ("torch",), ("torch", "torch-compile")),
    "cuda-emulated": Defaults("tiny", ("torch", "numpy"), PEERS),
}
FOR_CASES = Defaults("small", ("cpu", "torch"), BUILT_IN + FRAMEWORKS)


@dataclass(frozen=True)
class Lineup:
    conditions: Conditions
    backend: Entrant
    strict: Entrant | None
    peers: tuple[Entrant, ...]


def lineup(address: Address, peers: Sequence[str], size: str | None, threads: int) -> Lineup:
    """The engine and its peers are called directly. Another backend takes only cases, so its peers do too."""
    name = address.name or address.command or ""
    is_engine = address.name in DEVICES
    usual_size, usual_peers, known = DEVICES[name] if is_engine else FOR_CASES
    for peer in peers:
        if peer not in (*known, "none") and (is_engine or ":" not in peer):
            raise InvalidArgument(no_such("peer", peer, [*known, "none"]))
    names = [
        peer for peer in dict.fromkeys(peers or usual_peers) if peer != "none" and (peers or peer != name)
    ]
    conditions = Conditions("calls" if is_engine else "cases", size or usual_size, threads)
    if not is_engine:
        others = tuple(Entrant(peer, on_gpu=peer == "cuda", address=Address(peer)) for peer in names)
        return Lineup(conditions, Entrant(name, on_gpu="@cuda" in name, address=address), None, others)
    ours = Entrant(name, on_gpu=name == "cuda")
    return Lineup(
        conditions, ours, replace(ours, profile="strict"), tuple(replace(ours, name=peer) for peer in names)
    )
