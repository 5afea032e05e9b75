"""Folders that last as long as an object does."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


def _remove(path: Path, creator: int) -> None:
    # A forked child inherits the object, but the parent still needs the folder.
    if os.getpid() == creator:
        shutil.rmtree(path, ignore_errors=True)


class TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="graphmill-"))
        weakref.finalize(self, _remove, self.path, os.getpid())

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copy in another process does not own the folder."""
        return type(None), ()
