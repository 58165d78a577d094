"""Parse the command line, and turn expected errors into one line each."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._base.errors import PytreeError
from .._base.limits import Limits
from .._base.text import cause
from .._convert.exporting import FORMATS
from .._convert.shard_export import shard_bytes
from .._objects.trust import Trust
from . import commands
from .terminal import complain, complain_of

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.
_INTERRUPTED = 130
# Python would give a pipe on Windows a code page that has no lines to draw a tree with.
_OUTPUT_ENCODING = "utf-8" if sys.platform == "win32" else None


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `pytree-plugins` CLI with the given arguments, and return its exit status."""
    options = _parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace", encoding=_OUTPUT_ENCODING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Point stdout at the null device, so that Python's flush at exit does not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (PytreeError, OSError, MemoryError) as error:
        return complain_of(error)
    except Exception as error:
        # With a URL among the arguments, print any error as one line: each storage library has its
        # own error classes.
        if not any(":/" in argument for argument in arguments or sys.argv[1:]):
            raise
        return complain(cause(error))
    return status


def _show_warning(message: object, *details: Any, **more: Any) -> None:
    complain(f"warning: {message}")


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("expected a JSON object")
    return value


def _limits(text: str) -> Limits:
    try:
        return Limits(**_json_object(text))
    except (TypeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _trust(text: str) -> Trust:
    try:
        return Trust(name.strip() for name in text.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _shard_size(text: str) -> int:
    try:
        return shard_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("expected a whole number, 0 or more")
    return int(text)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError("expected a number, 0 or more")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pytree-plugins",
        description="Look at, check, compare and convert checkpoints. "
        "A FILE is a path or a URL: of a file, of a checkpoint's directory, or of a run's.",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(run: Any, description: str, *files: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(run.__name__, help=description, description=description)
        command.set_defaults(run=run)
        for name in files:
            count = "+" if name == "files" else None
            command.add_argument(name, metavar=name.upper().replace("FILES", "FILE"), nargs=count)
        if files:
            command.add_argument(
                "--storage-options", type=_json_object, metavar="JSON", help="for fsspec, with URLs"
            )
            command.add_argument(
                "--limits", type=_limits, metavar="JSON", help='such as {"max_depth": 500}'
            )
        return command

    show = add(commands.show, "print the tree, with sizes", "file")
    show.add_argument("--depth", type=_count, help="print this many levels, in full")
    show.add_argument("--json", action="store_true", help="print every item as JSON")
    add(commands.verify, "check every byte; exit with 1 if a file is damaged", "files")
    diff = add(commands.diff, "compare two files; exit with 1 if they differ", "first", "second")
    for name, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        diff.add_argument(name, type=_tolerance, default=0.0, help=f"{kind} tolerance for floats")
    convert = add(
        commands.convert,
        "read a checkpoint of any known format, and write it as .pytree, .safetensors, .npz or .pt",
        "source",
        "target",
    )
    convert.add_argument(
        "--select", default=(), metavar="NAME", help="convert only this part, such as state.model"
    )
    convert.add_argument(
        "--to", dest="format", choices=FORMATS, help="the format, if TARGET's suffix names none"
    )
    convert.add_argument(
        "--max-shard-size",
        type=_shard_size,
        metavar="SIZE",
        help="split safetensors into shards of this size, such as 5GB",
    )
    convert.add_argument("--dtype", help="cast the arrays of floats to this, such as bfloat16")
    convert.add_argument("--compress", action="store_true", help="compress the new file")
    convert.add_argument(
        "--run-pickle",
        action="store_true",
        help="unpickle with no restriction, which runs whatever code the file asks for",
    )
    for command in (show, diff, convert):
        command.add_argument(
            "--trust",
            type=_trust,
            action="append",
            default=[],
            metavar="NAME",
            help="a package, class or function to trust; repeat it, or separate names by commas",
        )
    add(commands.plugins, "list the installed plugins, their types and their state")
    return parser
