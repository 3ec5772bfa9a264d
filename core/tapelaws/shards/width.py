"""Bare tokens do not say how wide they are. But read as u32, real ids are small and pairs of u16 are not."""

from pathlib import Path

import numpy as np

from tapelaws.model.refusals import InvalidShard

FEWEST_WORDS = 16
SAMPLE_WORDS = 2**14
NO_VOCABULARY_REACHES = 2**22


def width_of(path: Path, files: list[Path]) -> str:
    """The layout that the files at `path` agree on. One that shows nothing goes with the others."""
    verdicts = {verdict: file for file in reversed(files) if (verdict := _verdict(file))}
    if len(verdicts) > 1:
        raise InvalidShard(
            f"{verdicts['u16']} looks like u16 and {verdicts['u32']} like u32; keep one layout in a folder"
        )
    if not any(file.stat().st_size for file in files):
        raise InvalidShard(f"{path} holds no tokens")
    if not verdicts:
        raise InvalidShard(
            f"{path}: cannot tell whether its tokens are u16 or u32; "
            "say which with the layout option (--layout)"
        )
    return next(iter(verdicts))


def _verdict(file: Path) -> str | None:
    size = file.stat().st_size
    words = np.fromfile(file, "<i4", min(SAMPLE_WORDS, size // 4)).astype(np.int64)
    low, high = words & 0xFFFF, words >> 16
    if len(words) >= FEWEST_WORDS:
        # Small negative numbers are padding in 32 bits, and no sign of pairs.
        if (np.abs(words) >= NO_VOCABULARY_REACHES).mean() > 0.25:
            return "u16"
        if words.min() < 0 or not words[1::2].any():
            return None  # Signed, or 64 bits wide.
        # As u16, every second id would be far smaller than its neighbours.
        if words.max() < NO_VOCABULARY_REACHES and np.median(low) >= 16 * (high.max() + 1):
            return "u32"
    # Such a size is u16 or else a u32 file that was cut short, whose upper halves would be mostly empty.
    return "u16" if size % 4 and np.count_nonzero(high) >= 0.75 * len(words) else None
