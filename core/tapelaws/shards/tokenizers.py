"""The tokenizers that a manifest may name."""

from pathlib import Path
from typing import Any

from tapelaws.formats.files import is_there
from tapelaws.model.refusals import Unavailable

BYTES = "bytes"
BYTE_IDS = 256


def load_tokenizer(name: str) -> Any:
    """A Hugging Face tokenizer, by name or from a tokenizer.json. It neither pads nor truncates."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise Unavailable("a tokenizer needs the extra 'tokenizers': pip install '.[tokenizers]'") from None
    try:
        load = Tokenizer.from_file if is_there(Path(name)) else Tokenizer.from_pretrained
        tokenizer = load(name)
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
        tokenizer.no_padding()  # Before version 1, which transformers 5 does not allow.
        tokenizer.no_truncation()
        return tokenizer
    except Exception as error:  # The library and its downloader have no common error class.
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"cannot load the tokenizer {name!r}: {cause}") from None
