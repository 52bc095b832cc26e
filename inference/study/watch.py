"""Runs a study's own code so that the modules beside it import, and all that it reads is noted."""

import ast
import hashlib
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from inference.cache import cache_root

SYSTEM_FOLDERS = ("/proc", "/sys", "/etc", "/usr/lib", "/usr/share")
# Their versions are part of every key already.
KNOWN_LIBRARIES = {"inference", "jax", "jaxlib", "numpy", "scipy"}
READING_EVENTS = {"open", "os.listdir", "os.scandir", "ctypes.dlopen", "sqlite3.connect"}
WRITING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND
# The global by which a module is known as a study's own.
WATCH = "__watch__"


def content_digest(path: Path) -> str | None:
    """The SHA-256 of a file, or of the names of a folder's visible files; None if there is neither."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        names = sorted(one.name for one in path.iterdir() if one.is_file() and not one.name.startswith("."))
        return hashlib.sha256(repr(names).encode()).hexdigest()
    return None


class Watch:
    """Runs one study's Python code, and records the files that it reads.

    Each study has its own copy of the modules that are not installed, as two may share a name.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, str | None] = {}
        self._written: set[str] = set()
        self._sources: dict[str, bytes] = {}
        self._modules: dict[str, ModuleType] = {}
        self._found: set[str] = set()
        importlib.invalidate_caches()
        _listen()
        # The calling program's own copies, which may be stale or of another folder.
        beside = {path.name.removesuffix(".py") for path in folder.iterdir()} - {"__main__"}
        self._hidden = {
            name
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in beside and _is_own(getattr(module, "__spec__", None))
        }

    def files(self) -> dict[str, str | None]:
        """By absolute path, the digest of each when it was first read. What the code wrote is no input."""
        return {path: digest for path, digest in self._read.items() if path not in self._written}

    def libraries(self) -> dict[str, str]:
        """The versions of the installed packages that its import statements name."""
        nodes = [node for source in self._sources.values() for node in ast.walk(ast.parse(source))]
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        tops = {name.partition(".")[0] for name in names} - KNOWN_LIBRARIES - sys.stdlib_module_names
        tops -= self._found
        packages = metadata.packages_distributions() if tops else {}
        return {name: metadata.version(name) for top in sorted(tops) for name in packages.get(top, ())}

    def execute(self, source: bytes, path: str, module: ModuleType) -> None:
        self._sources[path] = source
        vars(module)[WATCH] = self
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    @contextmanager
    def running(self, closely: bool) -> Iterator[None]:
        """Lets the study's own modules be imported for the duration.

        Libraries such as h5py open files unseen by Python. `closely`, which is slower, catches those.
        """
        if self in sys.meta_path:
            yield
            return
        theirs = {name: sys.modules.pop(name) for name in self._hidden | self._found if name in sys.modules}
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        if profiling := closely and sys.getprofile() is None:
            sys.setprofile(self._note_arguments)
        try:
            yield
        finally:
            if profiling:
                sys.setprofile(None)
            sys.meta_path.remove(self)
            self._modules = {name: sys.modules.pop(name) for name in self._found if name in sys.modules}
            sys.modules.update(theirs)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """An installed module comes first, then one beside the `python` file, then any other."""
        finders = [finder for finder in sys.meta_path if not isinstance(finder, Watch)]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if path is None and (spec is None or _is_own(spec)):
            beside = PathFinder.find_spec(name, [str(self.folder)])
            # A mere folder of that name gives way to a module.
            spec = beside if beside and (beside.origin or not (spec and spec.origin)) else spec
        if spec and _is_own(spec) and (path is None or name.partition(".")[0] in self._found):
            self._found.add(name)
            if spec.origin:
                self.note(spec.origin)
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = _SourceLoader(name, spec.loader.path, self)
        return spec

    def _note_arguments(self, frame: FrameType, event: str, argument: Any) -> None:
        """Notes each file that the study's code names in a call."""
        if event == "call" and frame.f_back and WATCH in frame.f_back.f_globals:
            for value in frame.f_locals.values():
                if isinstance(value, str | Path) and _names_a_file(value):
                    self.note(value)

    def note(self, name: str | bytes | os.PathLike[str], is_written: bool = False) -> None:
        path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 - unlike Path.absolute, it drops `..`
        if is_written:
            self._written.add(path)
        elif path not in self._read and not _is_installed(path):
            # Entered first, since taking the digest opens the file again.
            self._read[path] = None
            self._read[path] = content_digest(Path(path))


class _SourceLoader(SourceFileLoader):
    """Uses no bytecode files, which go by dates and so can be stale."""

    def __init__(self, name: str, path: str, watch: Watch) -> None:
        super().__init__(name, path)
        self.watch = watch

    def exec_module(self, module: ModuleType) -> None:
        self.watch.execute(self.get_data(self.path), self.path, module)


@cache
def _listen() -> None:
    """An audit hook (PEP 578) cannot be removed, so one serves every study."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event in READING_EVENTS and isinstance(arguments[0], str | bytes | os.PathLike)
        if is_read and (watch := _watch_behind(sys._getframe().f_back)):
            watch.note(arguments[0], is_written=event == "open" and bool(arguments[2] & WRITING_FLAGS))

    # Finding these reads folders, which the hook must not set off.
    _installed_folders()
    sys.addaudithook(hook)


def _watch_behind(frame: FrameType | None) -> Watch | None:
    """The Watch of the study whose code is on the stack, unless a library is being imported."""
    if frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        return None
    while frame and WATCH not in frame.f_globals:
        if frame.f_code.co_name == "<module>" and _is_installed(frame.f_code.co_filename):
            return None
        frame = frame.f_back
    return frame.f_globals[WATCH] if frame else None


def _names_a_file(value: str | Path) -> bool:
    # A Path that is still being made has no text yet.
    with suppress(AttributeError, OSError):
        return Path(value).is_file()
    return False


def _is_own(spec: ModuleSpec | None) -> bool:
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location and spec.origin else spec.submodule_search_locations or ()
    return any(not _is_installed(place) for place in places)


def _is_installed(path: str) -> bool:
    return f"{os.path.realpath(path)}/".startswith(_installed_folders()) or ".egg-info" in path


@cache
def _installed_folders() -> tuple[str, ...]:
    python = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    # Clusters often install packages in folders of their own, on PYTHONPATH.
    python += [folder for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    ours = [str(Path(__file__).parent.parent), str(cache_root() / "compiled")]
    return tuple(f"{os.path.realpath(folder)}/" for folder in (*SYSTEM_FOLDERS, *python, *ours))
