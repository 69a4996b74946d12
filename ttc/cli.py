"""The command `ttc`. It imports torch only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import json
import logging
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ttc.dialects import text
from ttc.driver.options import CHOICES
from ttc.errors import TtcError, printable
from ttc.installed import load_plugins

if TYPE_CHECKING:
    from ttc.check.models import Case

PASSED, FAILED, NOT_RUN, INTERRUPTED = 0, 1, 2, 130
_OPTIONS = ("device", "target", "precision", "fast_math", "opt_level", "fallback", "chips", "keep_on_host", "dump_ir")


def _at_least(kind: Callable[[str], float], least: float) -> Callable[[str], float]:
    """A parser for a numeric flag."""

    def number(given: str) -> float:
        if not least <= kind(given) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be a finite number, at least {least}")
        return kind(given)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ttc", description="Compiles PyTorch models for Tenstorrent chips.")
    parser.add_argument("--version", action="version", version=f"ttc {version('ttc')}")
    commands = parser.add_subparsers(dest="command", required=True)
    doctor = commands.add_parser(
        "doctor",
        help="check this machine, and run a few small programs on its device",
        description="Check Python, ttnn, SFPI, the driver and the card, and run a few small programs.",
        epilog="Exit status: 0 if all is well, 1 if not.",
    )
    doctor.add_argument("-v", "--verbose", action="count", default=0, help="log the steps, and show tracebacks")
    doctor.set_defaults(run=_doctor, json=False)
    check = commands.add_parser(
        "check",
        help="compile and run a model, and compare it with eager PyTorch",
        description="Compile and run a model, and compare it with eager PyTorch. It needs no card.",
        epilog="Exit status: 0 if the check passes, 1 if it fails, 2 if the model cannot be loaded, compiled or run.",
    )
    check.set_defaults(run=_check)
    add = check.add_argument
    add("model", metavar="MODEL", help="FILE.py:build, which returns (model, inputs); FILE.pt2; FILE.mlir; or hf:NAME")
    add("--accuracy", action="store_true", help="compare each op, and name the first that loses accuracy")
    add("--tolerance", type=_at_least(float, 0), default=0.05, help="the largest relative error that passes (0.05)")
    add("--json", action="store_true", help="print the findings as JSON")
    add("--html", type=Path, metavar="FILE", help="write a page with each source line's forms and a plot of memory")
    add("--script", type=Path, metavar="FOLDER", help="where to write the script that shows a fault (a temporary one)")
    add("-v", "--verbose", action="count", default=0, help="log the steps, and show tracebacks; twice, each pass")
    add = check.add_argument_group("options of the compiler").add_argument
    add("--device", choices=("auto", "hardware", "emulated", "reference"))
    add("--target", choices=list(filter(None, CHOICES["target"])))
    add("--precision", choices=CHOICES["precision"])
    add("--fast-math", action="store_true", default=None, help="trade accuracy for speed")
    add("--opt-level", type=int, choices=CHOICES["opt_level"])
    add("--fallback", choices=CHOICES["fallback"], help="with error, a fallback fails the check")
    add("--chips", type=_at_least(int, 1), help="how many to split it over")
    add("--keep-on-host", action="append", metavar="NAME", help="an op, module or FILE:LINE for PyTorch to run")
    add("--dump-ir", metavar="FOLDER", help="write the IR after each pass")
    add = check.add_argument_group("the inputs of an hf: model").add_argument
    add("--batch", type=_at_least(int, 1), default=1, help="how many (1)")
    add("--length", type=_at_least(int, 1), default=32, help="tokens in each (32)")
    return parser


@contextmanager
def _running_users_code() -> Iterator[None]:
    """Keep the model's prints out of the report. Its imports leave no __pycache__, and `sys.path` is restored."""
    saved = sys.dont_write_bytecode, sys.path
    sys.dont_write_bytecode, sys.path = True, list(sys.path)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.dont_write_bytecode, sys.path = saved


@contextmanager
def _named_model(args: argparse.Namespace) -> Iterator[Case]:
    """The model and its inputs. For an IR file, errors inside the `with` name their place in that file."""
    from ttc.capture.export import Inputs
    from ttc.check import ir_files, models

    if args.model.startswith("hf:"):
        yield models.from_hub(args.model.removeprefix("hf:"), args.batch, args.length)
    elif args.model.lower().endswith(".pt2"):
        yield models.from_export(args.model)
    elif args.model.lower().endswith(".mlir"):
        try:
            with open(args.model, "rb") as stream:
                source = text.read(stream, args.model)
        except OSError as error:
            raise TtcError(f"cannot read {args.model}: {error.strerror}") from None
        with text.opened(source, args.model) as module:
            model = ir_files.IrFile(module)
            yield model, Inputs(tuple(model.snapshot.inputs), {})
    else:
        yield models.from_file(args.model)


def _check(args: argparse.Namespace) -> int:
    if args.html and (args.html.is_dir() or not args.html.parent.is_dir()):
        raise TtcError(f"--html needs a file in a folder that exists, not {args.html}")
    from ttc.check import findings, page, summary

    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    load_plugins()
    with _running_users_code(), _named_model(args) as case:
        found = findings.check(args.model, case, options, args.tolerance, accuracy=args.accuracy, script=args.script)
    if args.html:
        args.html.write_text(page.to_page(found), encoding="utf-8")
    print(json.dumps(found.to_json(), indent=1) if args.json else summary.to_screen(found))
    return FAILED if found.failures else PASSED


def _doctor(_: argparse.Namespace) -> int:
    from ttc.check import doctor

    return PASSED if doctor.examine() else FAILED


def _explain(error: BaseException) -> str:
    if isinstance(error, TtcError):
        return str(error).replace(": error: ", ": ", 1)  # The command's own prefix says that it is an error.
    from ttc.capture.origins import users_line

    file, line = users_line(traceback.extract_tb(error.__traceback__)) or ("", 0)
    place = f" at {file}:{line}" if file else ""
    return f"{type(error).__name__}{place}: {error}. -v shows the traceback"


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    log, handler = logging.getLogger("ttc"), logging.StreamHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel((logging.ERROR, logging.INFO, logging.DEBUG)[min(args.verbose, 2)])  # The report names the device.
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Exception, SystemExit) as error:  # The model's own code can raise anything.
        if args.verbose:
            traceback.print_exc()
        message = _explain(error)
        if args.json:
            print(json.dumps({"model": args.model, "passed": False, "failures": [message]}, indent=1))
        print(f"ttc: error: {printable(message)}", file=sys.stderr)
        return NOT_RUN
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


if __name__ == "__main__":
    sys.exit(main())
