"""Faults in reading token shards."""

from collections.abc import Iterator
from pathlib import Path

from tapelaws.model.shard_cases import Rows
from tapelaws.mutants.registry import mutant
from tapelaws.reference.shards import Reader


@mutant("windows_span_shards", caught_by="shards.windows")
class WindowsSpanShards(Reader):
    """The shards are joined before they are cut."""

    def cut(self, shards: list[list[int]], size: int) -> Rows:
        return super().cut([[token for shard in shards for token in shard]], size)


@mutant("ids_in_16_bits", caught_by="shards.windows")
class IdsIn16Bits(Reader):
    """Ids are narrowed to 16 bits."""

    def tokens(self, file: Path, layout: str, start: int) -> list[int]:
        return [token % 2**16 for token in super().tokens(file, layout, start)]


@mutant("shards_in_number_order", caught_by="shards.windows")
class ShardsInNumberOrder(Reader):
    """Shard 9 is read before shard 10, though its name sorts after."""

    def files(self, path: Path, suffix: str) -> list[Path]:
        return sorted(
            super().files(path, suffix),
            key=lambda file: file.stem.zfill(8) if file.stem.isdigit() else file.stem,
        )


@mutant("short_batch_dropped", caught_by="shards.windows")
class ShortBatchDropped(Reader):
    """A last batch that is short is left out."""

    def rows(self) -> Rows:
        rows = super().rows()
        return rows if len(rows) == self.batch_size else []


@mutant("epoch_counted_early", caught_by="shards.wrap")
class EpochCountedEarly(Reader):
    """An epoch counts as soon as its last window is read."""

    def rows(self) -> Rows:
        rows = super().rows()
        if self.wrap and self.next_window == len(self.windows):
            self.start_again()
        return rows


@mutant("wraps_to_the_resume_point", caught_by="shards.resume")
class WrapsToTheResumePoint(Reader):
    """Every later epoch starts at the restored position, so the first windows are never seen again."""

    resumed_at = 0

    def seek(self, position: tuple[int, int]) -> None:
        super().seek(position)
        self.resumed_at = self.next_window % len(self.windows)

    def start_again(self) -> None:
        super().start_again()
        self.next_window = self.resumed_at


@mutant("short_shards_padded", caught_by="shards.no_window")
class ShortShardsPadded(Reader):
    """If there is no whole window, one of zeros is made up."""

    def cut(self, shards: list[list[int]], size: int) -> Rows:
        return super().cut(shards, size) or [[0] * size]


@mutant("vocabulary_off_by_one", caught_by="shards.vocabulary")
class VocabularyOffByOne(Reader):
    """An id that equals the vocabulary's size is let through."""

    def __iter__(self) -> Iterator[tuple[Rows, Rows]]:
        self.vocab_size = self.vocab_size and self.vocab_size + 1
        return super().__iter__()


@mutant("offset_in_31_bits", caught_by="shards.seek")
class OffsetIn31Bits(Reader):
    """A position in a file wraps at 2 GiB."""

    def read(self, file: Path, offset: int, size: int = -1) -> bytes:
        return super().read(file, offset % 2**31, size if size >= 0 else file.stat().st_size - offset)
