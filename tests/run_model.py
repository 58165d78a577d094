"""A seeded, model-based test of a run's directory, with faults at each file operation.

Two writers, each a real process, make random calls on one run. Each stops before every file
operation, and this process decides which goes on, and whether that operation meets a fault: a
kill, a signal whose handler saves, Ctrl-C, a full disk or an I/O error. After every operation, it
loads all that the directory holds, and checks that against a model of the rules:

1. A save that returns leaves a step that loads. One that raises leaves the run as it was.
2. No step is ever damaged, and none vanishes unless it is replaced, pruned or set aside.
3. A step is pruned only once enough newer ones are complete, and never if it is the best.
4. A save that meets no fault succeeds, whatever failed before, and leftovers go before it writes.

`test_timing.py` has the fifth rule, on background saves.

    PYTHONPATH=tests python tests/run_model.py FIRST_SEED LAST_SEED [TRIALS_FOR_EACH]

Without the last argument, each seed's calls are run once for every file operation in them.
"""

import errno
import itertools
import os
import random
import re
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path

import numpy as np

import pytree_plugins as pt
from folder_bucket import bucket_url
from pytree_plugins._save import incremental

FAULTS = ["kill", "handler", "handler and exit", "ctrl-c", "full disk", "error"]
STORES = ["disk", "mount", "bucket"]
FORMS = ["whole", "incremental", "sharded"]
AUDITED = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.scandir"}
NEEDS_ROOM = {"create", "os.mkdir", "os.link", "write", "sync"}
BASE = np.arange(50)


def tree_of(token):
    return {"token": token, "base": BASE, "own": np.full(40, token)}


class Sharded(pt.ShardedCheckpoints):
    """A coordinator for one process, which writes two shard files."""

    def on_leader(self, function):
        return function()

    def save(self, step, tree, progress, **options):
        def save(directory, tidy, metadata, storage_options):
            store, index = pt.ShardedDirectory(directory), {"token": tree["token"]}
            for key in ("base", "own"):
                shape = tree[key].shape
                shard = pt.Shard(store.write_shards(0, {0: tree[key]}), 0, (0,), shape)
                index[key] = pt.ShardedArray("int64", shape, (shard,), "numpy")
                progress(0, 0)
            store.commit(index, metadata=metadata)
            tidy()

        self.save_with(save, step, **options)

    def load(self, step=None):
        return self.load_with(pt.load, step)


def open_run(location, form, policy):
    if form == "sharded":
        return Sharded(location, **policy)
    return pt.Checkpoints(location, incremental=form == "incremental", **policy)


class Writer:
    """The child process. It makes the calls that it is sent, and asks before each operation."""

    def __init__(self, pipe, root, location, store, form, policy):
        self.pipe, self.root, self.store = pipe, root, store
        self.run = open_run(location, form, policy)
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGTERM, self.handle)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.fsync = lambda descriptor: self.operation("sync", "")
        time.sleep = lambda seconds: self.operation("sleep", "")
        sys.addaudithook(self.audit)
        while True:
            self.call(*pipe.recv())

    def call(self, name, step, token=None, loss=None):
        self.pipe.send(("begin", name, step, token, loss))
        try:
            if name == "save":
                metadata = {} if loss is None else {"loss": loss}
                progress = lambda *_: self.operation("write", "")  # noqa: E731
                self.run.save(step, tree_of(token), metadata=metadata, progress=progress)
            elif name == "report":
                self.run.report(step, {"loss": loss})
            else:
                getattr(self.run, name)(step)
            outcome = "returned"
        except BaseException as error:
            outcome = f"{type(error).__name__}: {error}"
        self.pipe.send(("end", outcome))

    def handle(self, *_):
        call, exits = self.handlers_work
        self.call(*call)
        if exits:
            raise SystemExit

    def audit(self, event, details):
        if event == "open" and set(details[1] or "") & set("wx"):
            event = "create"
        elif event not in AUDITED:
            return
        if str(details[0]).startswith(self.root):
            self.operation(event, str(details[0]))
            if self.store == "mount" and event == "os.link":  # As gcsfuse answers.
                raise OSError(errno.ENOSYS, "no links")
            if self.store == "mount" and event == "os.rename" and os.path.isdir(details[0]):
                raise OSError(errno.EMFILE, "no renaming of folders")

    def operation(self, kind, path):
        self.pipe.send(("operation", kind, path))
        action, detail = self.pipe.recv()
        if action == "fail":
            raise OSError(detail, os.strerror(detail))
        if action == "signal":
            self.handlers_work = detail
            signal.raise_signal(signal.SIGTERM if detail else signal.SIGINT)


@dataclass
class Call:
    name: str
    step: int
    token: int | None
    loss: float | None
    before: "World"
    files_before: set
    is_alone: bool  # No other call has run during it.
    fault: str | None = None
    was_seen: bool = False
    has_written: bool = False


@dataclass
class Process:
    pid: int
    pipe: object
    calls: list = field(default_factory=list)  # A handler's call lies on top of another.
    waiting: tuple | None = None
    saved: int | None = None
    loaded: int | None = None
    knows_its_rights: bool = True


@dataclass
class World:
    """The token of each step that a user sees, and of every whole step anywhere."""

    visible: dict
    anywhere: set
    policy: bytes | None


class Trial:
    def __init__(self, seed, fault_at, root):
        self.random = choices = random.Random(seed)
        self.store, self.fault_at = STORES[seed % 3], fault_at
        self.forms = [FORMS[seed // 3 % 3]] * 2
        if choices.random() < 0.3:
            self.forms[1] = choices.choice(FORMS)
        self.policy = {
            "keep": choices.choice([1, 1, 2, None]),
            "best": choices.choice([None, "loss"]),
        }
        self.root, self.folder = root, Path(root, "run")
        self.location = bucket_url(root, "run") if self.store == "bucket" else str(self.folder)
        self.faults = random.Random(f"{seed} {fault_at}")
        self.tokens, self.operations = itertools.count(1), 0
        self.saves, self.refused, self.log, self.met = {}, set(), [], Counter()
        self.losses, self.loaded_before = {}, {}
        self.has_failed_to_delete = False
        self.world = self.look()
        self.processes = [self.start(form) for form in self.forms]

    def start(self, form):
        ours, theirs = Pipe()
        if not (pid := os.fork()):
            try:
                ours.close()  # Otherwise a writer would wait forever if the test itself is killed.
                Writer(theirs, self.root, self.location, self.store, form, self.policy)
            finally:
                os._exit(1)
        theirs.close()
        return Process(pid, ours)

    def kill(self, process):
        os.kill(process.pid, signal.SIGKILL)
        os.waitpid(process.pid, 0)
        process.pipe.close()

    def files(self):
        return {str(p.relative_to(self.folder)) for p in self.folder.rglob("*") if p.is_file()}

    def token_at(self, path):
        """Load a step, unless the same files have been loaded before, and return its token."""
        files = [path] if path.is_file() else sorted(path.iterdir())
        key = tuple((file.name, file.stat().st_ino, file.stat().st_mtime_ns) for file in files)
        if key not in self.loaded_before:
            tree = pt.load(path)
            assert pt.dumps(tree) == pt.dumps(tree_of(tree["token"]))
            self.loaded_before[key] = tree["token"]
        return self.loaded_before[key]

    def look(self):
        anywhere = {}
        for path in sorted(self.folder.rglob("step-*"), reverse=True):  # A folder hides a file.
            is_whole = path.suffix == ".pytree" or (path / "index.pytree").exists()
            if is_whole and re.fullmatch(r"step-\d+(\.pytree)?", path.name):
                anywhere[path.parent, int(path.stem[5:])] = self.token_at(path)
        steps = pt.Checkpoints(self.location).steps()
        policy = self.folder / "pytree-run.json"
        return World(
            {step: anywhere[self.folder, step] for step in steps},
            set(anywhere.values()),
            policy.read_bytes() if policy.exists() else None,
        )

    def active(self):
        return [call for process in self.processes for call in process.calls]

    def check_change(self):
        old, new = self.world, self.look()
        self.world = new
        for step, token in new.visible.items():
            assert self.saves[token].step == step
            assert token not in self.refused, "a save that raised has left its step"
            self.saves[token].was_seen = True
        for token in old.anywhere - new.anywhere:
            step, keep = self.saves[token].step, self.policy["keep"]
            assert old.visible.get(step) == token, "a step that was set aside has vanished"
            if step not in new.visible:
                newer = [other for other in new.visible if other > step]
                assert keep and len(newer) >= keep, f"step {step} was pruned too early"
                self.check_not_the_best(step, token)
        for step in old.visible.keys() - new.visible.keys():
            if old.visible[step] in new.anywhere:
                assert any(call.name in ("save", "rewind") for call in self.active())

    def check_not_the_best(self, step, token):
        """`losses` has each number that a step may have, as a fault can leave that open."""
        if self.policy["best"] and None not in (own := self.losses[token]):
            others = [
                loss
                for other in self.world.visible.values()
                for loss in self.losses[other] - {None}
            ]
            assert others and min(others) <= max(own), f"the best step, {step}, was pruned"

    def leftovers(self):
        """Return the files that no step needs."""
        needed = {"pytree-run.json"}
        for step in self.world.visible:
            needed |= {name for name in self.files() if name.startswith(f"report-{step:08d}")}
            index = self.folder / f"step-{step:08d}/index.pytree"
            if index.exists():
                names = re.findall(rb"(?:array|shard)-[-0-9a-f]+\.pytree", index.read_bytes())
                needed |= {f"step-{step:08d}/{n.decode()}" for n in (b"index.pytree", *names)}
            else:
                needed.add(f"step-{step:08d}.pytree")
        return {name for name in self.files() - needed if not re.match(r"set-aside-\d+/", name)}

    def new_save(self, step):
        loss = self.faults.choice([None, self.faults.random(), self.faults.random()])
        return "save", step, next(self.tokens), loss

    def choose_call(self, process):
        steps, choose = list(self.world.visible) or [0], self.random
        running = [call.step for call in self.active() if call.name == "save"]
        kind = choose.random()
        if process.loaded is not None and kind < 0.7:
            return self.new_save(process.loaded + choose.choice([0, 1, 1, 2]))
        if kind < 0.2 and self.world.visible:
            return "load", choose.choice(steps[:2])
        if kind < 0.25:
            return "rewind", choose.choice(steps)
        if kind < 0.35:
            return "report", choose.choice(steps), None, choose.random()
        return self.new_save(choose.choice([steps[-1], *[steps[-1] + 1] * 3, *running * 3]))

    def begin(self, process, name, step, token, loss):
        others = self.active()
        for other in others:
            other.is_alone = False
        call = Call(name, step, token, loss, self.world, self.files(), is_alone=not others)
        process.calls.append(call)
        if name == "save":
            self.saves[token], self.losses[token] = call, {loss}
        # The steps that this call overlaps with may get each other's numbers.
        for other in self.active():
            self.share_losses(other)

    def share_losses(self, call):
        same = [c for c in self.active() if c.step == call.step and c.name in ("save", "report")]
        if call.name in ("save", "report"):
            tokens = {c.token for c in same} | {self.world.visible.get(call.step)}
            numbers = {c.loss for c in same}.union(*(self.losses.get(t, ()) for t in tokens))
            for token in tokens - {None}:
                self.losses[token] = self.losses[token] | numbers

    def end(self, process, outcome):
        call = process.calls.pop()
        self.met[f"{call.name} {outcome.partition(':')[0]}"] += 1
        is_interrupted = outcome.startswith(("KeyboardInterrupt", "SystemExit", "_Interrupt"))
        if outcome != "returned" and call.fault is None:
            allowed = "StepExistsError" if call.name == "save" else "FileNotFoundError"
            assert outcome.startswith(allowed), f"with no fault, {call} ended in {outcome}"
        if call.name == "save" and outcome == "returned":
            assert call.was_seen, "a save returned, but its step never loaded"
            assert not call.is_alone or self.world.visible[call.step] == call.token
        if call.name == "save" and outcome != "returned" and not is_interrupted:
            assert call.token not in self.world.anywhere, "a save that raised has left its step"
            self.refused.add(call.token)
            self.check_unchanged(call)
        if call.is_alone and call.fault is None and outcome == "returned":
            self.settle_loss(call)
        self.check_rights(process, call, outcome, is_interrupted)

    def settle_loss(self, call):
        token = self.world.visible.get(call.step)
        if call.name in ("save", "report") and call.loss is not None:
            self.losses[token] = {call.loss}
        elif call.name == "save" and (replaced := call.before.visible.get(call.step)):
            self.losses[token] = self.losses[replaced] = self.losses_before[replaced]

    def check_unchanged(self, call):
        had_a_marker = any(name.endswith(".unfinished") for name in call.files_before)
        # On a full disk, a mount or a bucket has no room to copy a step back. It stays set aside.
        cannot_undo = call.fault == "full disk" and self.store != "disk"
        if call.is_alone and not had_a_marker:
            assert self.world.anywhere == call.before.anywhere
            assert cannot_undo or self.world.visible == call.before.visible
            assert call.fault == "full disk" or self.world.policy == call.before.policy
            added = self.leftovers() - call.files_before
            assert not added or self.has_failed_to_delete, added

    def check_rights(self, process, call, outcome, is_interrupted):
        """A save below the highest step is refused, but for the cases in the manual's table."""
        if call.name == "save" and call.is_alone and not call.fault and process.knows_its_rights:
            had_a_marker = any(name.endswith(".unfinished") for name in call.files_before)
            is_allowed = (
                call.step > max(call.before.visible, default=-1)
                or call.step == process.saved
                or (process.loaded is not None and process.loaded <= call.step)
            )
            assert had_a_marker or (outcome == "returned") == is_allowed, (call, outcome)
        if is_interrupted or process.calls:
            process.knows_its_rights = False
        if outcome == "returned" and call.name == "load":
            process.loaded = call.step
        elif outcome == "returned" and call.name == "save":
            process.saved = call.step
            process.loaded = process.loaded if process.loaded == call.step else None
        elif outcome == "returned" and call.name == "rewind":
            process.saved, process.loaded = (
                None if step is None or step > call.step else step
                for step in (process.saved, process.loaded)
            )

    def run_until_it_waits(self, process):
        while True:
            kind, *details = process.pipe.recv()
            self.log.append((process.pid, kind, *details))
            if kind == "begin":
                self.losses_before = dict(self.losses)
                self.begin(process, *details)
                continue
            self.check_change()
            if kind == "operation":
                process.waiting = tuple(details)
                return
            self.end(process, *details)
            if not process.calls:
                process.waiting = None
                return

    def answer(self, process):
        """Let a process do the operation that it waits at, or give it a fault."""
        (kind, _), call = process.waiting, process.calls[-1]
        if kind == "write" and call.is_alone and not call.has_written and not call.fault:
            stale = self.leftovers() & call.files_before
            assert not stale or self.has_failed_to_delete, f"not cleared before the write: {stale}"
        call.has_written |= kind == "write"
        fault = None
        if kind != "sleep":
            self.operations += 1
            if self.operations == self.fault_at:
                fault = FAULTS[self.fault_at % len(FAULTS)]
            elif self.operations > self.fault_at and self.faults.random() < 0.01:
                fault = self.faults.choice(FAULTS)
        if fault and not call.fault:
            self.met[fault] += 1
            self.log.append((process.pid, fault))
            for each in process.calls:
                each.fault = fault
        else:
            fault = None
        if fault == "kill":
            for other in self.active():
                other.is_alone = False
            self.kill(process)
            position = self.processes.index(process)
            self.processes[position] = self.start(self.forms[position])
            return
        if fault in ("handler", "handler and exit"):
            save = self.new_save(call.step + self.faults.choice([0, 0, 1]))
            process.pipe.send(("signal", (save, fault != "handler")))
        elif fault == "ctrl-c":
            process.pipe.send(("signal", None))
        elif fault == "error":
            self.has_failed_to_delete |= kind == "os.remove"
            process.pipe.send(("fail", errno.EIO))
        elif call.fault == "full disk" and kind in NEEDS_ROOM:  # It stays full until the call ends.
            process.pipe.send(("fail", errno.ENOSPC))
        else:
            process.pipe.send(("go", None))
        self.run_until_it_waits(process)

    def play(self, calls=9):
        current = 0
        while calls or self.active():
            if self.random.random() < 0.07:
                current = 1 - current
            process = self.processes[current]
            if process.waiting:
                is_blocked = process.waiting[0] == "sleep"
                self.answer(process)
                current = 1 - current if is_blocked else current
            elif calls and (not self.active() or self.random.random() < 0.3):
                calls -= 1
                process.pipe.send(self.choose_call(process))
                self.run_until_it_waits(process)
            else:
                current = 1 - current
            assert len(self.log) < 20_000, "the writers wait for each other for good"
        self.check_a_last_save()

    def check_a_last_save(self):
        """The writers that are still alive lose their leases, as they would by expiry."""
        for process in self.processes:
            self.kill(process)
        self.processes = []
        with warnings.catch_warnings(action="ignore"):
            pt.Checkpoints(self.location, fsync=False).save(1000, tree_of(0))
        self.world = self.look()
        assert self.world.visible[1000] == 0
        assert not self.leftovers(), self.leftovers()


def run_trial(seed, fault_at):
    with tempfile.TemporaryDirectory() as root:
        trial = Trial(seed, fault_at, root)
        try:
            trial.play()
        except BaseException as error:
            error.add_note("\n".join(str(line).replace(root, "") for line in trial.log[-70:]))
            error.add_note(f"{seed=} {fault_at=} {trial.store} {trial.forms} {trial.policy}")
            raise
        finally:
            for process in trial.processes:
                trial.kill(process)
    return trial


def main(first_seed, last_seed, trials_for_each=None):
    incremental._OWN_FILE_FROM = 1  # So that small arrays get files, and the trials stay quick.
    pt.loads(pt.dumps(tree_of(0)))  # Imports what each forked writer needs.
    totals = Counter()
    for seed in range(first_seed, last_seed + 1):
        moments = range(1, run_trial(seed, fault_at=10**9).operations + 1)
        if trials_for_each is not None:
            moments = random.Random(seed).sample(moments, trials_for_each)
        for fault_at in moments:
            trial = run_trial(seed, fault_at)
            totals += trial.met + Counter(trials=1, operations=trial.operations)
    print(dict(sorted(totals.items())))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
