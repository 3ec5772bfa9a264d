"""The tokenizers that a manifest may name."""

from pathlib import Path
from typing import Any

from tapelaws.formats.files import is_there
from tapelaws.model.refusals import Unavailable

BYTES = "bytes"
BYTE_IDS = 256


def load_tokenizer(name: str) -> Any:
    """A Hugging Face tokenizer, by name or from a tokenizer.json."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise Unavailable("a tokenizer needs the extra 'tokenizers': pip install '.[tokenizers]'") from None
    try:
        load = Tokenizer.from_file if is_there(Path(name)) else Tokenizer.from_pretrained
        return load(name).compile()
    except Exception as error:  # The library and its downloader have no common error class.
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"cannot load the tokenizer {name!r}: {cause}") from None
