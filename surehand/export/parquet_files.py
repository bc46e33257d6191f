"""`ParquetFiles`: one long table, in the numbered files and chunks of a LeRobot dataset."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FILE_PATTERN = "chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
FILES_PER_CHUNK = 1000
MAX_FILE_MB = 100
ROW_GROUP_BYTES = 1 << 20  # smaller tables wait for more rows, since each row group adds to a file's footer


class ParquetFiles:
    def __init__(self, folder: Path) -> None:
        self.paths: list[Path] = []
        self._folder, self._bytes = folder, 0
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def reserve(self, size: int) -> dict[str, int]:
        """Return the indices of the file for the next `size` bytes. They share a file, even if it gets too large."""
        if not self.paths or self._bytes + size > MAX_FILE_MB << 20:
            self.close()
            self.paths.append(self._folder / FILE_PATTERN.format(**_indices(len(self.paths))))
            self._bytes = 0
        self._bytes += size
        return _indices(len(self.paths) - 1)

    def write(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes >= ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def _flush(self) -> None:
        if not self._waiting:
            return
        table, self._waiting, self._waiting_bytes = pa.concat_tables(self._waiting), [], 0
        if self._writer is None:
            self.paths[-1].parent.mkdir(parents=True, exist_ok=True)
            # Images are compressed already and never repeat, and their least and greatest values mean nothing.
            plain = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
            self._writer = pq.ParquetWriter(
                self.paths[-1], table.schema, compression="none", use_dictionary=plain, write_statistics=plain
            )
        self._writer.write_table(table)


def _indices(number: int) -> dict[str, int]:
    return {"chunk_index": number // FILES_PER_CHUNK, "file_index": number % FILES_PER_CHUNK}
