"""`shards.json`, in which `shards make` writes down what its shards are."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tapelaws.formats.files import is_there, read_text
from tapelaws.formats.json_text import parse_json
from tapelaws.formats.json_values import Json
from tapelaws.model.refusals import InvalidCase, InvalidShard, require_format

NAME = "shards.json"
KIND = "tapelaws shards"
FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    tokenizer: str
    vocab_size: int
    shards: dict[str, int]
    """The number of tokens in each, by its name."""

    def encode(self) -> bytes:
        return json.dumps({"kind": KIND, "format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n"

    def tokens_in(self, name: str) -> int | None:
        """A copy by way of some file systems has its names in capitals."""
        return self.shards.get(name, self.shards.get(name.lower()))


def read_manifest(folder: Path) -> Manifest | None:
    """None, too, if another program's JSON has that name."""
    if not is_there(path := folder / NAME) or not path.is_file():
        return None
    try:
        document = Json(parse_json(read_text(path)))
        if not isinstance(document.raw, dict) or document.raw.get("kind") != KIND:
            return None
        require_format(document.member("format").integer(), FORMAT, InvalidCase)
        return Manifest(
            document.member("tokenizer").text(),
            document.member("vocab_size").count(least=1),
            {name: tokens.count() for name, tokens in document.member("shards").members().items()},
        )
    except InvalidCase as error:
        raise InvalidShard(f"{path} cannot be used: {error}") from None
