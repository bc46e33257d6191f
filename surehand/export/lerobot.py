"""`DatasetWriter`: writes episodes as a LeRobot v3.0 dataset, with the images inside its Parquet files."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surehand.export import parquet_files, stats
from surehand.export.features import scalar
from surehand.export.parquet_files import ParquetFiles
from surehand.robot.poses import Array

FOLDERS = ("data", "meta")
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
NUMBERING = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
MAX_VIDEO_FILE_MB = 200  # LeRobot's default. Its tools read this key even in a dataset with no video.
# LeRobot finds a task's text in the index of a pandas table, which this metadata declares.
TASKS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


@dataclass(frozen=True, eq=False)
class Episode:
    task: str
    origin: dict[str, Any]
    """Where it came from. Each key becomes the column `surehand/KEY` of the table of episodes."""
    columns: dict[str, Array]
    """Every feature but the images, with a row for each frame."""
    images: Path
    """An Arrow stream with an `IMAGE` column for each camera."""
    histograms: dict[str, Array]
    """For each camera, the sum of its images' `stats.histogram`."""


class DatasetWriter(ExitStack):
    """Inside `with`, call `add` for each episode and then `finish`. Only a few images are in memory at a time."""

    def __init__(self, folder: Path, robot_type: str, fps: int, features: dict[str, dict[str, Any]]) -> None:
        super().__init__()
        self.episodes = self.frames = 0
        self._folder, self._robot_type, self._fps = folder, robot_type, fps
        self._features = features | {key: scalar(dtype) for key, dtype in NUMBERING.items()}
        self._data, self._listing = ParquetFiles(folder / "data"), ParquetFiles(folder / "meta" / "episodes")
        self.callback(self._data.close)
        self.callback(self._listing.close)
        self._tasks: dict[str, int] = {}
        self._histograms = {key: np.zeros((3, 256), np.int64) for key in self._keys("image")}
        self._numeric = [key for key in self._features if key not in self._keys("image", "string")]
        # Hugging Face's `datasets` decodes the images by this, for a reader that does not know LeRobot's own files.
        images = {"info": {"features": {key: {"_type": "Image"} for key in self._histograms}}}
        fields = {key: _arrow_type(feature) for key, feature in self._features.items()}
        self._schema = pa.schema(fields, {"huggingface": json.dumps(images)})

    def add(self, episode: Episode) -> None:
        frames = np.arange(len(next(iter(episode.columns.values()))))
        numbering: dict[str, Array] = {
            "timestamp": (frames / self._fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full_like(frames, self.episodes),
            "index": self.frames + frames,
            "task_index": np.full_like(frames, self._tasks.setdefault(episode.task, len(self._tasks))),
        }
        columns = episode.columns | numbering
        place = self._write_frames(columns, episode.images)
        found = {key: stats.of_images(counts, len(frames)) for key, counts in episode.histograms.items()}
        found |= {key: stats.of_values(columns[key]) for key in self._numeric}
        self._list_episode(episode, len(frames), place, found)
        for key, counts in episode.histograms.items():
            self._histograms[key] += counts
        self.episodes, self.frames = self.episodes + 1, self.frames + len(frames)

    def finish(self) -> dict[str, stats.Stats]:
        """Write the files that describe the whole dataset, and return its statistics."""
        self.close()
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        meta = self._folder / "meta"
        pq.write_table(tasks.replace_schema_metadata({"pandas": json.dumps(TASKS_AS_INDEX)}), meta / "tasks.parquet")
        found = {key: stats.of_images(counts, self.frames) for key, counts in self._histograms.items()}
        found |= {key: stats.of_values(self._column(key)) for key in self._numeric}  # quantiles need every frame
        write_json(meta / "stats.json", found)
        write_json(meta / "info.json", self._info())
        return found

    def _keys(self, *dtypes: str) -> list[str]:
        return [key for key, feature in self._features.items() if feature["dtype"] in dtypes]

    def _write_frames(self, columns: dict[str, Array], images: Path) -> dict[str, int]:
        """Write one episode's rows, and return the indices of their file."""
        table, first = pa.table({key: _to_arrow(values) for key, values in columns.items()}), 0
        place = self._data.reserve(images.stat().st_size + table.nbytes)
        with pa.OSFile(str(images)) as file:
            for batch in pa.ipc.open_stream(file):
                parts = (batch, table.slice(first, len(batch)))
                self._data.write(
                    pa.table({key: part[key] for part in parts for key in part.column_names}, self._schema)
                )
                first += len(batch)
        return place

    def _list_episode(
        self, episode: Episode, length: int, place: dict[str, int], found: dict[str, stats.Stats]
    ) -> None:
        row = {"episode_index": self.episodes, "tasks": [episode.task], "length": length}
        row |= {f"data/{key}": index for key, index in place.items()}
        row |= {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
        row |= {f"stats/{key}/{name}": value for key, of_key in found.items() for name, value in of_key.items()}
        row |= {f"surehand/{key}": value for key, value in episode.origin.items()}
        table = pa.Table.from_pylist([row])
        for key, index in self._listing.reserve(table.nbytes).items():
            table = table.append_column(f"meta/episodes/{key}", [[index]])
        self._listing.write(table)

    def _column(self, key: str) -> Array:
        """Read one numeric feature of every frame back from the files."""
        parts = []
        for path in self._data.paths:
            with pq.ParquetFile(path) as file:
                column = file.read([key], use_threads=False)[key].combine_chunks()
            parts.append((column.flatten() if pa.types.is_nested(column.type) else column).to_numpy(False))
        return np.concatenate(parts).reshape(self.frames, -1)

    def _info(self) -> dict[str, Any]:
        return {
            "codebase_version": "v3.0",
            "robot_type": self._robot_type,
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "chunks_size": parquet_files.FILES_PER_CHUNK,
            "data_files_size_in_mb": parquet_files.MAX_FILE_MB,
            "video_files_size_in_mb": MAX_VIDEO_FILE_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{self.episodes}"},
            "data_path": f"data/{parquet_files.FILE_PATTERN}",
            "video_path": None,
            "features": self._features,
        }


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def _arrow_type(feature: dict[str, Any]) -> pa.DataType:
    if feature["dtype"] == "image":
        return IMAGE
    element = pa.type_for_alias(feature["dtype"])
    return element if feature["shape"] == [1] else pa.list_(element, feature["shape"][0])


def _to_arrow(values: Array) -> pa.Array:
    return pa.array(values) if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
