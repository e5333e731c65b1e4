"""Putting a run's files in place of an earlier run's: all or none, and never at the cost of a user's file."""

import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from psychoval.errors import PlanError
from psychoval.progress import announce
from psychoval.study.record import file_hash


def replace_files(
    folder: Path, new: Mapping[str, bytes], earlier: Mapping[str, str], inputs: Collection[Path]
) -> None:
    """`earlier` has the hash of each file of the last run. Only these may go, and only if unedited."""
    standing = {name for name, content in new.items() if _holds(folder / name, content)}
    new = {name: content for name, content in new.items() if name not in standing}
    for name in new:
        if (folder / name).resolve() in inputs:
            raise PlanError(
                f"{folder / name} is an input of this run, and would be replaced. Choose another --out."
            )
    ours = [
        path
        for name, digest in earlier.items()
        if name not in standing
        and (path := folder / name).is_file()
        and path.resolve().is_relative_to(folder.resolve())
        and path.resolve() not in inputs
        and file_hash(path) == digest
    ]
    in_the_way = [path for name in new if (path := folder / name).exists() and path not in ours]
    kept = [(path, _free_name(path)) for path in in_the_way]
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder))
    moves = [(path, stage / f"old{k}") for k, path in enumerate(ours)] + kept
    moves += [(stage / f"new{k}", folder / name) for k, name in enumerate(new)]
    done = []
    try:
        for k, content in enumerate(new.values()):
            (stage / f"new{k}").write_bytes(content)
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source.rename(target), source))
    except BaseException:
        for target, source in reversed(done):
            target.rename(source)
        shutil.rmtree(stage)
        raise
    shutil.rmtree(stage)
    for emptied in {path.parent for path in ours}:
        with suppress(OSError):
            emptied.rmdir()
    for path, aside in kept:
        announce(f"{path} is not as psychoval wrote it, so it is kept as {aside.name}.")


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.kept-{k}{path.suffix}") for k in count(1))
    return next(name for name in names if not name.exists())
