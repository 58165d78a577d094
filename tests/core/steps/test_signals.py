"""Preemption: signal handlers that raise or save, Ctrl-C, and forks, each in a real process."""

import pytest

from support import run_python

pytestmark = pytest.mark.slow

# Sends a signal at the nth call of any Python function, for one n after another.
AT_EVERY_CALL = """
    import faulthandler, inspect, itertools, os, signal
    import numpy as np
    faulthandler.dump_traceback_later(100, exit=True)
    tree = {"w": np.ones(3), "seen": {1}, "large": np.ones(5 << 20, "u1")}
    path = os.path.join(sys.argv[1], "state")
    steps, numbers = pt.Checkpoints(sys.argv[1], keep=1, fsync=False), itertools.count()

    def at_every_call(number, operation, stride):
        for moment in range(0, 1500, stride):
            calls = itertools.count()

            def send(frame, event, argument):
                # A generator that is being closed runs no bytecode, so no real signal lands there.
                is_call = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
                if is_call and next(calls) == moment:
                    signal.raise_signal(number)

            try:
                sys.setprofile(send)
                operation()
                outcome = None
            except BaseException as error:
                outcome = error
            finally:
                sys.setprofile(None)
            if next(calls) <= moment:
                return
            yield outcome
"""
OPERATIONS = [
    "pt.save(tree, path, fsync=False)",
    "pt.load(path)",
    "steps.save(next(numbers), tree)",
    "(steps.save_async(next(numbers), tree), steps.wait())",
]


@pytest.mark.parametrize("kind", ["OSError", "TypeError"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_handlers_exception_reaches_the_caller(tmp_path, kind, operation):
    code = f"""
    class Preempted({kind}):
        pass

    def handler(*_):
        raise Preempted

    signal.signal(signal.SIGTERM, handler)
    pt.save(tree, path)
    {operation}
    outcomes = list(at_every_call(signal.SIGTERM, lambda: {operation}, 11))
    assert signal.getsignal(signal.SIGTERM) is handler
    steps.save(next(numbers), 0)
    print({{type(outcome).__name__ for outcome in outcomes}}, len(outcomes) > 10)
    """
    assert run_python(AT_EVERY_CALL + code, tmp_path).stdout == "{'Preempted'} True\n"


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_handler_may_save(tmp_path, operation):
    code = f"""
    class Loop:  # The handler saves the step that the loop is at.
        step = 0

        def __next__(self):
            return self.step

    def handler(*_):
        pt.save(tree, path, fsync=False)
        steps.save(numbers.step, tree)

    numbers, outcomes = Loop(), []
    signal.signal(signal.SIGTERM, handler)
    handler()
    for outcome in at_every_call(signal.SIGTERM, lambda: {operation}, 23):
        outcomes.append(outcome)
        numbers.step += 1
    print({{type(outcome).__name__ for outcome in outcomes}}, steps.load().keys() == tree.keys())
    """
    assert run_python(AT_EVERY_CALL + code, tmp_path).stdout == "{'NoneType'} True\n"


@pytest.mark.parametrize(
    "module", ["pytree_plugins._storage.writer", "pytree_plugins_numpy._dtypes"]
)
def test_a_handler_may_save_during_an_import(tmp_path, module):
    code = """
        import signal, numpy as np
        tree, saved = [np.ones(1)], []
        signal.signal(signal.SIGTERM, lambda *_: saved.append(pt.dumps(tree)))

        def send(event, arguments):
            if event == "import" and arguments[0] == sys.argv[1]:
                signal.raise_signal(signal.SIGTERM)

        sys.addaudithook(send)
        print([pt.dumps(tree)] == saved)
    """
    assert run_python(code, module).stdout == "True\n"


def test_ctrl_c_always_arrives_and_leaks_no_descriptor(tmp_path):
    code = """
    import gc
    signal.signal(signal.SIGINT, signal.default_int_handler)
    save = lambda: pt.save(tree, path)
    save()
    before = len(os.listdir("/dev/fd"))
    kinds = {type(outcome).__name__ for outcome in at_every_call(signal.SIGINT, save, 1)}
    gc.collect()
    print(kinds, len(os.listdir("/dev/fd")) - before, os.listdir(sys.argv[1]))
    """
    assert (
        run_python(AT_EVERY_CALL + code, tmp_path).stdout == "{'KeyboardInterrupt'} 0 ['state']\n"
    )


def test_a_child_forked_while_a_reader_is_in_use_can_use_it():
    code = """
        import io, os, signal, threading, numpy as np
        inside, go_on = threading.Event(), threading.Event()

        class Slow(io.BytesIO):
            def readinto(self, buffer):
                if threading.current_thread().name == "slow":
                    inside.set()
                    go_on.wait()
                return super().readinto(buffer)

        for compress in (False, True):
            inside.clear(), go_on.clear()
            reader = pt.Reader(Slow(pt.dumps([np.arange(10**6)] * 2, compress=compress)))
            thread = threading.Thread(target=reader.load, name="slow")
            thread.start()
            inside.wait()
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(int(reader.array(1)[7]))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            go_on.set()
            thread.join()
    """
    assert run_python(code).stdout == "7\n7\n"
