"""Built files, kept per user under the hash of all that went into them."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("OPDSL_CACHE_DIR") or user_cache_path("opdsl")).expanduser().absolute()


def cached(name: str, sources: Mapping[str, str], recipe: str, make: Callable[[Path], None]) -> Path:
    """Gives a built file from the cache.

    The file `name`, which `make` builds in a folder that holds `sources`, unless it was built before.

    It appears only when it is whole, and is built again if it is damaged later. Of the processes and threads
    that want it, one builds and the rest wait.
    """
    cache = _private_folder()
    key = _digest(json.dumps([recipe, sources], sort_keys=True).encode())
    pattern = f"{key}.*-{name}"
    if path := next(filter(_is_sound, cache.glob(pattern)), None):
        return path
    lock = cache / f"{key}-{name}.lock"
    with _explained(cache):
        held = lock.open("w")
    with held:
        fcntl.flock(held, fcntl.LOCK_EX)
        if not (path := next(filter(_is_sound, cache.glob(pattern)), None)):
            for damaged in cache.glob(pattern):
                damaged.unlink(missing_ok=True)
            path = _build(cache, key, name, sources, make)
        lock.unlink(missing_ok=True)
    return path


def _build(
    cache: Path, key: str, name: str, sources: Mapping[str, str], make: Callable[[Path], None]
) -> Path:
    prefix = f"{key}-building-"
    for killed in cache.glob(f"{prefix}*"):
        shutil.rmtree(killed, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=cache) as temporary:
        folder = Path(temporary)
        for relative, text in sources.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(text, encoding="utf-8")
        make(folder)
        built = folder / name
        built.chmod(built.stat().st_mode & ~_WRITABLE_BY_OTHERS)
        return built.replace(cache / f"{key}.{_digest(built.read_bytes())}-{name}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _is_sound(path: Path) -> bool:
    """A file's name holds the digest of its content."""
    try:
        return _is_private(path) and _digest(path.read_bytes()) in path.name
    except OSError:  # Another process may have just removed it as damaged.
        return False


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & _WRITABLE_BY_OTHERS


def _private_folder() -> Path:
    folder = cache_folder()
    with _explained(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            reason = "other users can write there; it must be your own, with mode 700 or 755"
            raise PermissionError(errno.EACCES, reason)
    return folder


@contextlib.contextmanager
def _explained(cache: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot keep builds in {cache} ({error.strerror}): set OPDSL_CACHE_DIR to another folder"
        raise OSError(error.errno, message) from None
