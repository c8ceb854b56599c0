"""Resumable downloads, and unpacking that stays inside its folder."""

import shutil
import stat
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from vqar_pipeline.core.limits import GB, check_unpacked
from vqar_pipeline.core.progress import progress
from vqar_pipeline.errors import VqarError, first_line
from vqar_pipeline.storage.writing import naming_full_disk

MEGABYTE = 2**20
TIMEOUT_SECONDS = 60


def fetch(url: str, path: Path) -> None:
    """Download to `path`, continuing an earlier attempt if the server's file is still the same."""
    partial, version = (path.with_name(f"{path.name}.{end}") for end in ("part", "version"))
    have = partial.stat().st_size if partial.exists() and version.exists() else 0
    # One byte back, so that a download which lacks only its name is still a valid range.
    start = max(have - 1, 0)
    resume = {"Range": f"bytes={start}-", "If-Range": version.read_text()} if start else {}
    try:
        with urlopen(Request(url, headers=resume), timeout=TIMEOUT_SECONDS) as response:
            start = start if response.status == 206 else 0
            length = response.headers["Content-Length"]
            total = start + int(length or 0)
            path.parent.mkdir(parents=True, exist_ok=True)
            with (
                naming_full_disk(path),
                partial.open("ab") as file,
                progress(path.name, total // MEGABYTE, "MB", start // MEGABYTE) as advance,
            ):
                file.truncate(start)
                version.unlink(missing_ok=True)
                if tag := response.headers["ETag"] or response.headers["Last-Modified"]:
                    version.write_text(tag)
                while chunk := response.read(MEGABYTE):
                    file.write(chunk)
                    advance(len(chunk) // MEGABYTE)
                file.flush()
                if length and partial.stat().st_size != total:
                    raise OSError("the connection closed early")
    except (OSError, HTTPException, ValueError) as error:
        fix = (
            "Check the address, or give --mirror"
            if isinstance(error, HTTPError)
            else "Run it again to resume"
        )
        raise VqarError(f"Could not download {url}: {first_line(error)}. {fix}.") from error
    partial.replace(path)
    version.unlink(missing_ok=True)


def unpack(archive: Path, folder: Path) -> None:
    """`folder` appears only when it is whole."""
    partial = folder.with_name(f".{folder.name}.unpacking")
    try:
        with naming_full_disk(folder), ZipFile(archive) as file:
            members = file.infolist()
            for member in members:
                name = PureWindowsPath(member.filename)  # which splits at either kind of slash
                if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
                    raise VqarError(f"{archive} holds {member.filename!r}, which leads outside it.")
            size = sum(member.file_size for member in members)
            check_unpacked(archive, "archive", [size])
            if size > shutil.disk_usage(archive).free:
                raise VqarError(f"{archive} unpacks to {size / GB:,.1f} GB, more than is free.")
            with progress(f"Unpacking {archive.name}", len(members), "files") as advance:
                for member in members:
                    file.extract(member, partial)
                    advance(1)
        partial.mkdir(exist_ok=True)
        partial.rename(folder)
    except (BadZipFile, ZlibError) as error:
        raise VqarError(f"{archive} is damaged ({error}). Delete it and run this again.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
