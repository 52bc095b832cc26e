"""A copy of the command that has loaded the libraries, and forks the processes of local jobs.

It loads them while Snakemake starts, and once for all the jobs. A job is still Snakemake's: its process asks
for a fork, lends it its files and environment, and ends when that does. Only Linux forks.
"""

import gc
import json
import os
import signal
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Main = Callable[[Sequence[str]], NoReturn]
# Standard output and error, and at most one more.
STANDARD_FILES, MOST_FILES = [1, 2], 3


class Fork:
    """Asks the server at that address to run its `main`, as `subprocess.Popen` would start a command.

    The descriptors in `passed` get other numbers there, which are added to the arguments.
    """

    def __init__(self, address: str, arguments: Sequence[str], passed: Sequence[int] = ()) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(f"\0{address}")
        socket.send_fds(self.connection, [b" "], [*STANDARD_FILES, *passed])
        request = [arguments, os.getcwd(), dict(os.environ)]  # noqa: PTH109
        self.connection.sendall(json.dumps(request).encode() + b"\n")

    def wait(self) -> int:
        """The exit status, or minus the signal that ended it."""
        with self.connection:
            return int(self.connection.recv(8) or 1)


class ForkServer:
    """Forks at once. `unused` are open files of ours that must not stay open in it."""

    def __init__(self, main: Main, unused: Sequence[IO[bytes]] = ()) -> None:
        import multiprocessing

        # In the abstract namespace, which leaves no file behind.
        self.address, self.main = f"inference-{os.urandom(16).hex()}", main
        self.context = multiprocessing.get_context("fork")
        theirs, self.orders = self.context.Pipe(duplex=False)
        with theirs, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"\0{self.address}")
            listener.listen(socket.SOMAXCONN)
            self.process = self.context.Process(target=self._serve, args=(listener, theirs, unused))
            self.process.start()

    def load(self, modules: Sequence[str], delay: float = 0.0) -> None:
        """Has them imported after that many idle seconds, or before the next fork if that comes first."""
        with suppress(OSError):
            self.orders.send((modules, delay))

    def stop(self) -> None:
        """Begins to end it, and any of its forks. `process.join` waits for that."""
        self.orders.close()
        self.process.terminate()

    def _serve(self, listener: socket.socket, orders: "Connection", unused: Sequence[IO[bytes]]) -> None:
        from multiprocessing.connection import wait

        # Ctrl-C is the command's to answer.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, _exit_with_forks)
        self.orders.close()
        for file in unused:
            file.close()
        # Some libraries read settings from the current folder, which may be a stranger's.
        os.chdir("/")
        forks: dict[socket.socket, Any] = {}
        modules: list[str] = []
        delay = 0.0
        try:
            while True:
                ends = [fork.sentinel for fork in forks.values()]
                ready = wait([orders, listener, *forks, *ends], delay if modules else None)
                if orders in ready:
                    more, delay = orders.recv()
                    modules += more
                    continue
                while modules and (not ready or listener in ready):
                    # A job that needs the module meets the same error, and reports it.
                    with suppress(Exception):
                        import_module(modules.pop(0))
                for asker, fork in list(forks.items()):
                    # An asker sends nothing more, so one that is ready has been killed.
                    if asker in ready or fork.sentinel in ready:
                        _end(forks.pop(asker), asker, is_abandoned=asker in ready)
                if listener in ready:
                    self._accept(listener, forks)
        except EOFError:
            pass
        finally:
            for asker, fork in forks.items():
                _end(fork, asker, is_abandoned=True)

    def _accept(self, listener: socket.socket, forks: dict[socket.socket, Any]) -> None:
        asker, _ = listener.accept()
        _, user, _ = struct.unpack("3I", asker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        files = socket.recv_fds(asker, 1, MOST_FILES)[1] if user == os.geteuid() else []
        with asker.makefile("rb") as text:
            request = text.readline() if files else b""
        if request.endswith(b"\n"):
            # Otherwise the fork's collections would copy every page of ours.
            gc.freeze()
            sockets = [listener, asker, *forks]
            forks[asker] = self.context.Process(target=self._run, args=(sockets, files, *json.loads(request)))
            forks[asker].start()
        else:
            asker.close()
        for file in files:
            os.close(file)

    def _run(
        self, unused: list[socket.socket], files: list[int], arguments: list[str], folder: str, settings: Any
    ) -> None:
        import multiprocessing

        # As in a new process, a study's own code may choose how its pools start.
        multiprocessing.set_start_method(None, force=True)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for each in unused:
            each.close()
        for file, standard in zip(files, STANDARD_FILES, strict=False):
            os.dup2(file, standard)
        os.chdir(folder)
        os.environ.update(settings)
        self.main([*arguments, *map(str, files[len(STANDARD_FILES) :])])


def _exit_with_forks(*_: object) -> NoReturn:
    """Raises nothing, since a callback that the signal interrupts would print the exception and go on."""
    import multiprocessing

    for fork in multiprocessing.active_children():
        fork.kill()
        fork.join()
    os._exit(0)


def _end(fork: Any, asker: socket.socket, is_abandoned: bool) -> None:
    if is_abandoned:
        fork.kill()
    fork.join()
    with asker, suppress(OSError):
        asker.sendall(b"%d" % fork.exitcode)
