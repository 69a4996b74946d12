"""The command `ttc`. It imports torch only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import json
import logging
import sys
import traceback
import unittest.mock
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

from ttc.driver.options import CHOICES
from ttc.errors import TtcError, printable

PASSED, FAILED, NOT_RUN, INTERRUPTED = 0, 1, 2, 130
_OPTIONS = ("device", "target", "precision", "opt_level", "fallback", "chips", "keep_on_host", "dump_ir")


def _at_least(kind: Callable[[str], float], least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be a finite number, at least {least}")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ttc", description="Compiles PyTorch models for Tenstorrent chips.")
    parser.add_argument("--version", action="version", version=f"ttc {version('ttc')}")
    what = "compile and run a model, and compare it with eager PyTorch"
    status = "Exit status: 0 if the check passes, 1 if it fails, 2 if the model cannot be loaded, compiled or run."
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help=what, description=f"C{what[1:]}. It needs no card.", epilog=status)
    add = check.add_argument
    add("model", metavar="MODEL", help="FILE.py:build, where build() returns (model, inputs); or hf:NAME")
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
    add("--opt-level", type=int, choices=CHOICES["opt_level"])
    add("--fallback", choices=CHOICES["fallback"], help="with error, a fallback fails the check")
    add("--chips", type=_at_least(int, 1), help="how many to split it over")
    add("--keep-on-host", action="append", metavar="NAME", help="an op, module or FILE:LINE for PyTorch to run")
    add("--dump-ir", metavar="FOLDER", help="write the IR after each pass")
    add = check.add_argument_group("the inputs of an hf: model").add_argument
    add("--batch", type=_at_least(int, 1), default=1, help="how many (1)")
    add("--length", type=_at_least(int, 1), default=32, help="tokens in each (32)")
    return parser


def _check(args: argparse.Namespace) -> int:
    if args.html and (args.html.is_dir() or not args.html.parent.is_dir()):
        raise TtcError(f"--html needs a file in a folder that exists, not {args.html}")
    from ttc.check import findings, models, page, summary

    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    # The model's own prints stay out of the report, and its imports leave no __pycache__.
    with redirect_stdout(sys.stderr), unittest.mock.patch.multiple(sys, dont_write_bytecode=True, path=sys.path[:]):
        if args.model.startswith("hf:"):
            case = models.from_hub(args.model.removeprefix("hf:"), args.batch, args.length)
        else:
            case = models.from_file(args.model)
        found = findings.check(args.model, case, options, args.tolerance, accuracy=args.accuracy, script=args.script)
    if args.html:
        args.html.write_text(page.to_page(found), encoding="utf-8")
    print(json.dumps(found.to_json(), indent=1) if args.json else summary.to_screen(found))
    return FAILED if found.failures else PASSED


def _explain(error: BaseException) -> str:
    if isinstance(error, TtcError):
        return str(error)
    from ttc.capture.origins import users_line

    file, line = users_line(traceback.extract_tb(error.__traceback__)) or ("", 0)
    return f"{type(error).__name__}{f' at {file}:{line}' if file else ''}: {error}. -v shows the traceback"


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    log, handler = logging.getLogger("ttc"), logging.StreamHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel((logging.ERROR, logging.INFO, logging.DEBUG)[min(args.verbose, 2)])  # The report names the device.
    try:
        return _check(args)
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
