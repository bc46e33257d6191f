"""Downloads objects of the YCB set, into the layout that `object_set` reads."""

import gzip
import http.client
import os
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

import tomli_w

from surehand.errors import InputError, SurehandError
from surehand.sim_envs.scenes.object_set import DESCRIPTION_FILE, VERSION

SITE = "http://ycb-benchmarks.s3-website-us-east-1.amazonaws.com"
CREDIT = (
    "The YCB Object and Model Set, by B. Calli, A. Singh, A. Walsman, S. Srinivasa, P. Abbeel and A. M. Dollar, "
    "under the licence CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). https://www.ycbbenchmarks.com"
)
OBJECT_FILES = ("textured.obj", "textured.mtl", "texture_map.png")  # nothing else is extracted from an archive
MAX_ARCHIVE_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 400_000_000
TIMEOUT = 30.0  # seconds of silence from the server
RETRY_HINT = "Run the command again, which keeps the finished objects, or give a mirror with --url."
# Maps YCB's name for each object to its published mass in kilograms and its everyday names.
CATALOGUE: dict[str, tuple[float, tuple[str, ...]]] = {
    "002_master_chef_can": (0.414, ("coffee can", "master chef can", "can")),
    "003_cracker_box": (0.411, ("cracker box", "box")),
    "005_tomato_soup_can": (0.349, ("tomato soup can", "soup can", "can")),
    "006_mustard_bottle": (0.603, ("mustard bottle", "mustard", "bottle")),
    "007_tuna_fish_can": (0.171, ("tuna can", "tuna fish can", "can")),
    "008_pudding_box": (0.187, ("chocolate pudding box", "pudding box", "box")),
    "009_gelatin_box": (0.097, ("strawberry gelatin box", "gelatin box", "box")),
    "011_banana": (0.066, ("banana",)),
    "012_strawberry": (0.018, ("strawberry",)),
    "013_apple": (0.068, ("apple",)),
    "015_peach": (0.033, ("peach",)),
    "017_orange": (0.047, ("orange",)),
    "018_plum": (0.025, ("plum",)),
    "019_pitcher_base": (0.178, ("pitcher", "jug")),
    "024_bowl": (0.147, ("bowl",)),
    "025_mug": (0.118, ("mug",)),
    "026_sponge": (0.0062, ("sponge",)),
    "031_spoon": (0.03, ("spoon",)),
    "035_power_drill": (0.895, ("power drill", "drill")),
    "037_scissors": (0.082, ("scissors",)),
    "038_padlock": (0.208, ("padlock", "lock")),
    "040_large_marker": (0.0158, ("marker pen", "marker", "pen")),
    "044_flat_screwdriver": (0.0984, ("screwdriver",)),
    "050_medium_clamp": (0.059, ("spring clamp", "clamp")),
    "055_baseball": (0.138, ("baseball", "ball")),
    "057_racquetball": (0.041, ("racquetball", "ball")),
    "061_foam_brick": (0.028, ("foam brick", "brick")),
    "065-a_cups": (0.013, ("plastic cup", "cup")),
}

Progress = Callable[[int, int | None], None]
"""Called with the number of bytes received so far, and the total if the server gives it."""


def has(out: Path, name: str) -> bool:
    """Whether the object `name` is already complete in the folder `out`."""
    return all((out / name / file).is_file() for file in (*OBJECT_FILES, DESCRIPTION_FILE))


def check_url(url: str) -> str:
    if not url.strip().lower().startswith(("http://", "https://")):
        raise InputError(f"--url takes the address of a mirror, which starts with http:// or https://; got {url!r}.")
    return url.strip().rstrip("/").removesuffix("/data")


def download(name: str, out: Path, site: str, progress: Progress) -> None:
    """Download one object. Its folder is created atomically, so it is never left incomplete."""
    if os.path.lexists(out / name):
        raise InputError(f"{out / name} is in the way: it is not a complete YCB object. Move it, or change --out.")
    url = f"{site}/data/google/{name}_google_16k.tgz"
    with tempfile.TemporaryDirectory(prefix=".download-", dir=out) as scratch, tempfile.TemporaryFile() as archive:
        _fetch(url, archive, progress)
        archive.seek(0)
        folder = Path(scratch, name)
        folder.mkdir()
        _unpack(archive, folder, url)
        mass, names = CATALOGUE[name]
        described = {"version": VERSION, "names": names, "mass": mass, "credit": CREDIT}
        (folder / DESCRIPTION_FILE).write_text(tomli_w.dumps(described), encoding="utf-8")
        folder.rename(out / name)


def _fetch(url: str, into: IO[bytes], progress: Progress) -> None:
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
            size: int | None = response.length
            while chunk := response.read(1 << 16):
                into.write(chunk)
                if max(into.tell(), size or 0) > MAX_ARCHIVE_BYTES:
                    raise SurehandError(
                        f"{url} is larger than {MAX_ARCHIVE_BYTES / 1e6:g} MB, too large for a scan. {RETRY_HINT}"
                    )
                progress(into.tell(), size)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        cause = error.reason if type(error) is urllib.error.URLError else error
        raise SurehandError(f"Cannot download {url}: {cause}. {RETRY_HINT}") from None
    if size is not None and into.tell() < size:
        raise SurehandError(f"The download of {url} broke off after {into.tell():,} of {size:,} bytes. {RETRY_HINT}")


def _unpack(archive: IO[bytes], folder: Path, url: str) -> None:
    """Extract the object's files.

    Only regular files with the expected names are written, so no path or link in the archive is followed.
    """
    try:
        with tarfile.open(fileobj=archive, mode="r:gz") as members:
            for member in members:
                if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                    raise SurehandError(f"{url} unpacks to more than {MAX_UNPACKED_BYTES / 1e6:g} MB. {RETRY_HINT}")
                name = PurePosixPath(member.name).name
                if member.isfile() and name in OBJECT_FILES and (content := members.extractfile(member)):
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SurehandError(f"{url} is damaged, or is not a .tgz archive ({error}). {RETRY_HINT}") from None
    if missing := [name for name in OBJECT_FILES if not (folder / name).is_file()]:
        raise SurehandError(f"{url} lacks {' and '.join(missing)}. {RETRY_HINT}")
