"""The processes that use the log, each started as: WORKER DIRECTORY ROLE MANNER ARGUMENT

A worker prints `opening`, opens the log and prints `open`. Any error ends it. In the manner `single` it makes one call
at a time, and in the manner `many` it has several appends in flight, or takes records as an event loop does.

- The role `write` reads orders, `FIRST APPENDS RECORDS PADDING`, until its input ends. The appends are numbered from
  FIRST. Each has so many records under `from/ARGUMENT`, with the id `NUMBER.INDEX`, and as data `é` and so many `x`.
  It prints `ack NUMBER OFFSET` for each append, and after the order `done TAKEOVERS`, from its metrics.
- The role `follow` begins after the cursor ARGUMENT, or at the `earliest`, and prints `saw OFFSET CURSOR TOPIC ID DATA`
  for each record. In the manner `single` it selects no topics, and passes over what the tenant's rules have dropped.
- The role `tend` is Rust's alone. It is the tenant of `core/tests/faults/rig/load`, and ARGUMENT is what that has been
  told, `STEPS,ERASED`. It checks the log against that, first and last. An order is a number of steps. It prints
  `steps COUNT`, `erased COUNT` and `done TAKEOVERS`.
"""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from history import History

PATIENCE_SECONDS = 120


@cache
def faketime_library() -> str:
    """It is preloaded, since the command would stand between a worker and the signals."""
    return subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()


class Worker:
    """One life of a process. The next has another name."""

    def __init__(self, crew: "Crew", language: str, role: str, manner: str, clock: str | None) -> None:
        self.crew, self.language, self.role, self.clock = crew, language, role, clock
        self.name = f"{language}-{role}-{manner}-{crew.started}"
        self.is_opening = self.is_open = False
        self.ordered = self.acknowledged = self.unfinished_orders = self.takeovers = 0
        self._partial_line = b""
        told = f"{crew.history.tenant['steps']},{crew.history.tenant['erased']}"
        argument = {"write": self.name, "follow": crew.history.saved_cursor(language), "tend": told}[role]
        faked = ["env", f"LD_PRELOAD={faketime_library()}", f"FAKETIME={clock}"] if clock else []
        # Nothing outlives the judge, not even a stopped process.
        command = ["setpriv", "--pdeathsig", "KILL", *faked, *crew.commands[language]]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, crew.directory, role, manner, argument],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
        )
        crew.selector.register(self.process.stdout, selectors.EVENT_READ, self)

    def order(self, appends: int, records: int, padding: int) -> None:
        for number in range(self.ordered, self.ordered + appends):
            self.crew.history.order(self.name, number, records, padding)
        self.process.stdin.write(f"{self.ordered} {appends} {records} {padding}\n".encode())
        self.ordered += appends
        self.unfinished_orders += 1

    def order_steps(self, steps: int) -> None:
        self.process.stdin.write(f"{steps}\n".encode())
        self.unfinished_orders += 1

    def errors(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def listen(self) -> bool:
        """False once it has ended. A kill can leave half a line, which is dropped."""
        data = self.process.stdout.read(1 << 16)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            if line.startswith(b"saw "):
                self.crew.history.see(self.language, line)
                continue
            match line.decode().split():
                case ["opening"]:
                    self.is_opening = True
                case ["open"]:
                    self.is_open = True
                case ["ack", number, offset]:
                    self.acknowledged += 1
                    self.crew.history.acknowledge(self.name, int(number), int(offset))
                case ["steps" | "erased" as what, count]:
                    self.acknowledged += 1
                    self.crew.history.tenant[what] = int(count)
                case ["done", takeovers]:
                    self.unfinished_orders -= 1
                    self.crew.takeovers += int(takeovers) - self.takeovers
                    self.takeovers = int(takeovers)
                case _:
                    raise AssertionError(f"{self.name} says {line!r}")
        return bool(data)

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def bury(self, expected_status: int) -> None:
        """Takes its last words."""
        while self.listen():
            pass
        self.crew.selector.unregister(self.process.stdout)
        with self.process, self._errors:
            status = self.process.wait()
            assert status == expected_status, f"{self.name} ended with {status}: {self.errors()}"
        if self.clock:
            # The next process with this id could not start.
            for name in ("faketime_shm", "sem.faketime_sem"):
                Path(f"/dev/shm/{name}_{self.process.pid}").unlink(missing_ok=True)

    def await_failure(self) -> None:
        """Its directory has gone. One that writes finds that out by writing."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"{self.name} goes on without its directory"
            if self.role != "follow":
                with suppress(BrokenPipeError):
                    self.order(1, 1, 0) if self.role == "write" else self.order_steps(1)
            time.sleep(0.02)
        assert str(self.crew.directory) in self.errors(), f"{self.name} names no cause: {self.errors()}"
        self.bury(1)


class Crew:
    """A writer and a follower in each language, and the tenant."""

    def __init__(self, directory: Path, commands: dict[str, list[str]], history: History) -> None:
        self.directory, self.commands, self.history = directory, commands, history
        self.selector = selectors.DefaultSelector()
        self.workers: dict[tuple[str, str], Worker] = {}
        self.started = self.takeovers = 0

    def start(self, language: str, role: str, manner: str, clock: str | None) -> Worker:
        self.started += 1
        worker = self.workers[language, role] = Worker(self, language, role, manner, clock)
        return worker

    def with_role(self, role: str) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.role == role]

    def listen_until(self, goal: str, is_reached: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_reached():
            assert time.monotonic() < deadline, f"gave up waiting until {goal}"
            for key, _ in self.selector.select(1):
                worker = key.data
                assert worker.listen(), f"{worker.name} ended by itself with {worker.process.wait()}: {worker.errors()}"
