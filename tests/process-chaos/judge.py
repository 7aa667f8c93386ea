"""Kills and pauses writers and followers of one log: judge.py SCRATCH FAULTS SEED LANGUAGES RUST_WORKER C_WORKER

The seed chooses the orders and the faults. Where a signal lands is up to the scheduler.
"""

import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from random import Random
from typing import Literal

from history import History
from workers import Crew, Worker

import hublog

HERE = Path(__file__).parent
SEGMENT_BYTES = 16 << 10
# The workers apply retention as they go. Audits come so often that it passes neither them nor a follower.
RETAINED_RECORDS, RECORDS_PER_AUDIT = 8000, 3000
FAULTS_PER_REPORT = 100
AUDITS_PER_COPY = 8
# In runs with an even seed, which have an archive.
LOCAL_BYTES = 512 << 10
ROLES = {"write": 63, "follow": 27, "tend": 10}
# Python and Node take many times as long to start, which is most of what a fault costs.
LANGUAGES = {"rust": 3, "c": 3, "python": 1, "node": 1}
# One life in ten has one of these.
WRONG_CLOCKS = ("+1y", "-1y", "+2d", "-60")
WEIGHTS = {"kill": 40, "pause": 40, "pause, then kill": 18, "kill all": 2}
WHILE_OPENING = ("kill while opening", "pause while opening")

Mode = Literal["sync", "buffered"]
MODES: tuple[Mode, ...] = ("sync", "buffered")
Tally = Counter[tuple[str, str, str]]
"""By language, role and kind of fault."""


class Run:
    def __init__(self, directory: Path, commands: dict[str, list[str]], random: Random, archive: str | None) -> None:
        self.archive = archive
        self.directory, self.random, self.history = directory, random, History()
        self.crew = Crew(directory, commands, self.history)
        self.tally, self.others = Tally(), Counter[str]()
        self.copy: tuple[Path, History] | None = None

    def start(self, language: str, role: str) -> Worker:
        # The tenant judges by its own clock.
        clock = self.random.choice(WRONG_CLOCKS) if role != "tend" and self.random.random() < 0.1 else None
        self.others["wrong clocks"] += bool(clock)
        return self.crew.start(language, role, self.random.choice(("single", "many")), clock)

    def start_all(self) -> None:
        for language in self.crew.commands:
            self.start(language, "write")
            self.start(language, "follow")
        self.start("rust", "tend")

    def order(self, writer: Worker, orders: int) -> None:
        for _ in range(orders):
            padding = self.random.choices((0, 40, 700, 5000), (40, 40, 8, 1))[0]
            writer.order(self.random.randint(1, 6), self.random.choice((1, 1, 1, 2, 5, 12)), padding)

    def linger(self, longest_seconds: float) -> None:
        time.sleep(longest_seconds * self.random.random() ** 2)

    def keep_busy(self, victim: Worker) -> None:
        """Returns at some moment while the victim and others work."""
        self.crew.listen_until(f"{victim.name} has opened the log", lambda: victim.is_open)
        writers = self.crew.with_role("write")
        for writer in self.random.sample(writers, min(2, len(writers))):
            self.order(writer, 2)
        tenant = self.crew.workers["rust", "tend"]
        if victim is tenant or (not tenant.unfinished_orders and self.random.random() < 0.1):
            tenant.order_steps(4 if victim is tenant else 1)
        if victim.role == "follow":
            seen = self.history.seen[victim.language]
            self.crew.listen_until(f"{victim.name} sees more", lambda: self.history.seen[victim.language] > seen)
        else:
            acknowledged = victim.acknowledged
            if victim.role == "write":
                self.order(victim, 10)
            self.crew.listen_until(f"{victim.name} appends", lambda: victim.acknowledged > acknowledged)
        # An erasure takes far longer than an append.
        self.linger(0.03 if victim is tenant else 0.001)

    def pause(self, victim: Worker) -> None:
        victim.pause()
        self.order(self.random.choice(self.crew.with_role("write")), 1)
        self.linger(0.03)

    def kill(self, victims: list[Worker], fault: str) -> None:
        for victim in victims:
            victim.process.kill()
        for victim in victims:
            victim.bury(-signal.SIGKILL)
            self.tally[victim.language, victim.role, fault] += 1
        successors = [self.start(victim.language, victim.role) for victim in victims]
        # After the death of all, that is in the midst of recovery.
        if self.random.random() < (0.8 if fault == "kill all" else 0.15):
            self.strike_opener(successors)

    def strike_opener(self, starting: list[Worker]) -> None:
        self.crew.listen_until("a process has started", lambda: any(worker.is_opening for worker in starting))
        victim = next(worker for worker in starting if worker.is_opening)
        self.linger(0.003)
        self.inflict(victim, self.random.choice(WHILE_OPENING))

    def inflict(self, victim: Worker, fault: str) -> None:
        if fault.startswith("pause"):
            self.pause(victim)
        if "kill" in fault:
            self.kill(list(self.crew.workers.values()) if fault == "kill all" else [victim], fault)
        else:
            victim.resume()
            self.tally[victim.language, victim.role, fault] += 1

    def audit(self) -> None:
        """Every writer finishes, and then every follower gets to the end with no further append."""
        writers, history = self.crew.with_role("write"), self.history
        # This makes whatever the dead have left either visible or gone.
        for writer in writers:
            self.order(writer, 1)
        workers = self.crew.workers.values()
        self.crew.listen_until(
            "all have finished", lambda: all(it.is_open and not it.unfinished_orders for it in workers)
        )
        with hublog.open(self.directory, read_only=True) as log:
            history.audit(log)
        for language in self.crew.commands:
            goal = f"the {language} follower has caught up"
            self.crew.listen_until(goal, lambda it=language: history.seen[it] == history.stored_records)

    def take_copy(self) -> None:
        """Just after an audit: a backup, or the files as they are."""
        if self.archive:
            # A backup would end the archiving, and the stubs in an older copy lead to objects that are gone.
            return
        path = self.directory.with_suffix(".copy")
        if self.random.random() < 0.5:
            with hublog.open(self.directory, read_only=True) as log:
                log.backup(path)
        else:
            for worker in self.crew.workers.values():
                worker.pause()
            shutil.copytree(self.directory, path)
            for worker in self.crew.workers.values():
                worker.resume()
        self.copy = path, deepcopy(self.history)

    def restore(self, path: Path, history: History) -> None:
        """Just after an audit, the directory is removed or moved, and the copy takes its place."""
        aside, files, is_removed = self.directory.with_suffix(".old"), files_of(path), self.random.random() < 0.5
        lost_cursor, workers = self.history.audited, list(self.crew.workers.values())
        acknowledged = sum(worker.acknowledged for worker in workers)
        if not is_removed:
            self.directory.rename(aside)
        # Again and again, since a live handle may add a file meanwhile.
        while self.directory.exists():
            shutil.rmtree(self.directory, ignore_errors=True)
        path.rename(self.directory)
        for worker in workers:
            worker.await_failure()
        if is_removed and self.directory.name == "sync":
            assert acknowledged == sum(it.acknowledged for it in workers), "an append went into a file that is gone"
        assert files_of(self.directory) == files, "a leftover handle has touched the next log at its path"
        shutil.rmtree(aside, ignore_errors=True)

        with hublog.open(self.directory) as log, suppress(hublog.DivergedError):
            log.read(after=lost_cursor)
            raise AssertionError("a cursor into lost history resumes")
        self.history = self.crew.history = history
        self.copy = None
        self.others["directories removed and restored" if is_removed else "directories replaced"] += 1
        self.start_all()

    def run(self, faults: int) -> None:
        languages, audited_at, reported_at, audits = list(self.crew.commands), 0, 0, 0
        self.start_all()
        self.audit()
        self.take_copy()
        while self.tally.total() < faults:
            role = self.random.choices(list(ROLES), list(ROLES.values()))[0]
            language = self.random.choices(languages, [LANGUAGES[it] for it in languages])[0]
            victim = self.crew.workers["rust" if role == "tend" else language, role]
            self.keep_busy(victim)
            self.inflict(victim, self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0])
            # However short the run, it has one restore.
            if self.history.ordered_records - audited_at > RECORDS_PER_AUDIT or (
                not audits and self.tally.total() > 10
            ):
                self.audit()
                audits += 1
                if self.copy:
                    self.restore(*self.copy)
                elif audits % AUDITS_PER_COPY == 0:
                    self.take_copy()
                audited_at = self.history.ordered_records
                if self.tally.total() - reported_at >= FAULTS_PER_REPORT:
                    reported_at = self.tally.total()
                    self.report()
        self.audit()

        for follower in self.crew.with_role("follow"):
            follower.process.kill()
            follower.bury(-signal.SIGKILL)
        for writer in self.crew.with_role("write") + self.crew.with_role("tend"):
            writer.process.stdin.close()
            writer.bury(0)
        with hublog.open(self.directory) as log:
            self.history.audit(log)
        assert set(self.history.seen.values()) == {self.history.stored_records}, "a record turned up late"
        if self.archive:
            self.check_restore(self.archive)
        self.report()

    def check_restore(self, archive: str) -> None:
        path = self.directory.with_suffix(".restored")
        with hublog.open(self.directory) as log:
            log.compact()
            hublog.restore(archive, path)
            with hublog.open(path) as copy:
                own, restored = ([(it.cursor, it.data) for it in each.read(prefix="from/")] for each in (log, copy))
        assert own, "the log is empty"
        assert own == restored, "the restore differs from the log"
        self.others["restores from the archive"] += 1

    def report(self) -> None:
        history = self.history
        print(
            f"{self.directory.name}: {self.tally.total()} faults, {history.stored_records} records,",
            f"{history.acknowledged} appends acknowledged and {len(history.unacknowledged)} left by the dead,",
            f"{self.crew.takeovers} locks taken over, {history.tenant['erased']} erasures,",
            ", ".join(f"{count} {what}" for what, count in self.others.items()),
            flush=True,
        )


def files_of(directory: Path) -> dict[Path, bytes]:
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def print_table(tally: Tally, languages: list[str]) -> None:
    print(f"{'':28}" + "".join(f"{language:>8}" for language in languages))
    for role in ROLES:
        for fault in (*WEIGHTS, *WHILE_OPENING):
            print(f"{role:8}{fault:20}" + "".join(f"{tally[language, role, fault]:8}" for language in languages))
    print(f"{tally.total()} faults")


def run_in_mode(scratch: str, commands: dict[str, list[str]], faults: int, seed: str, mode: Mode) -> Tally:
    directory = Path(scratch, mode)
    # Every process packs what is a second old.
    options = {"segment_bytes": SEGMENT_BYTES, "max_records": RETAINED_RECORDS, "compress_after": 1}
    hublog.open(directory, durability=mode, **options).close()
    archive = directory.with_suffix(".archive").as_uri() if int(seed) % 2 == 0 else None
    if archive:
        hublog.open(directory, archive=archive, local_bytes=LOCAL_BYTES).close()
    run = Run(directory, commands, Random(f"{seed} {mode}"), archive)
    run.run(faults)
    return run.tally


def main(scratch: str, faults: str, seed: str, languages: str, rust_worker: str, c_worker: str) -> None:
    commands = {
        "rust": [rust_worker],
        "python": [sys.executable, str(HERE / "worker.py")],
        "node": ["node", "--no-warnings", str(HERE / "worker.mjs")],
        "c": [c_worker],
    }
    commands = {language: commands[language] for language in ("rust", *languages.split(","))}
    print(f"seed {seed}", flush=True)
    # A run mostly waits, so both go at once. The first to fail ends the other.
    with Pool(len(MODES)) as pool:
        run = partial(run_in_mode, scratch, commands, (int(faults) + 1) // len(MODES), seed)
        print_table(sum(pool.imap_unordered(run, MODES), Tally()), list(commands))


if __name__ == "__main__":
    main(*sys.argv[1:])
