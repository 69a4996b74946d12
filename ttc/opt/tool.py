"""ttc-opt's flags, and the way from its input through the passes to its output."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend import get_all_frontends
from xdsl.passes import PassPipeline
from xdsl.printer import Printer
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from ttc.dialects import text
from ttc.dialects.parser import is_empty
from ttc.emit import emit
from ttc.errors import TtcError, printable
from ttc.installed import load_plugins
from ttc.opt.expectations import expects_errors, mismatches
from ttc.opt.listing import list_passes
from ttc.opt.universes import outside_universe
from ttc.passes.legalize import VerifyLegal
from ttc.passes.pipeline import PASSES, AtenToTtnn

_SEPARATOR = "// -----"
_STANDARD_STREAM = (None, "-")  # As the name of the input or the output.

# For the flags of xdsl-opt that ttc-opt carries out differently.
_HELP = {
    "input_file": "the IR to read; - or nothing for standard input",
    "--output-file": "the file to write; - or nothing for standard output",
    "--passes": "the passes to run, as in 'cse,aten-to-ttnn{opt_level=1}'; see --list-passes",
    "--time-passes": "print the time of each pass to standard error",
    "--verify-diagnostics": "fail unless the errors are those of the `// expected-error {{text}}` comments; if the "
    "file has no such comment, print its errors as output and exit with 0",
    "--parsing-diagnostics": "the same as --verify-diagnostics",
}


@dataclass(frozen=True)
class PythonTarget(Target):
    """`-t python`: the program that calls ttnn."""

    name = "python"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        VerifyLegal().apply(ctx, module)
        output.write(emit(module).text)


def _report(error: object) -> None:
    """An error that has no place in the input starts with the command's name."""
    print(error if ": error: " in str(error) else f"ttc-opt: error: {error}", file=sys.stderr)


class TtcOpt(xDSLOptMain):
    version_format = f"ttc-opt {version('ttc')}, on xDSL {{xdsl_version}}"

    def register_all_dialects(self) -> None:
        self.ctx = text.TtcContext()
        self.outside = outside_universe(list(self.ctx.registered_dialect_names), PASSES)
        for name, make in self.outside.all_dialects.items():
            self.ctx.register_dialect(name, make)

    def register_all_passes(self) -> None:
        for name, kind in PASSES.items():
            self.register_pass(name, lambda kind=kind: kind)  # type: ignore[misc]
        self.available_passes |= self.outside.all_passes

    def register_all_frontends(self) -> None:
        self.available_frontends = {"mlir": get_all_frontends()["mlir"]}

    def register_all_targets(self) -> None:
        self.available_targets = {"mlir": lambda: MLIRTarget, "python": lambda: PythonTarget}

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument("--list-passes", action="store_true", help="list the passes and their options")
        for action in arg_parser._actions:  # argparse has no public way to change an argument's help.
            action.help = _HELP.get((action.option_strings or [action.dest])[-1], action.help)

    def setup_pipeline(self) -> None:
        for spec in parse_pipeline(self.args.passes):
            if spec.name not in self.available_passes:
                known = ", ".join(self.available_passes)
                raise TtcError(f"there is no pass {printable(spec.name)}. The passes are: {known}")
        self.pipeline = PassPipeline.parse_spec(self.available_passes, self.args.passes)

    def get_input_name(self) -> str:
        return "stdin" if self.args.input_file in _STANDARD_STREAM else str(self.args.input_file)

    def apply_passes(self, prog: ModuleOp) -> None:
        """The passes inside `aten-to-ttnn` are timed and printed one by one."""
        start = time.perf_counter()

        def after(name: str, module: ModuleOp, show: bool = True) -> None:
            nonlocal start
            if self.args.time_passes:
                print(f"Pass {name} took {time.perf_counter() - start:.6f} seconds", file=sys.stderr)
            if self.args.print_between_passes and show:
                print(f"IR after {name}:")
                Printer(sys.stdout).print_op(module)
                print("\n\n\n")
            start = time.perf_counter()

        for number, step in enumerate(self.pipeline.passes, 1):
            if isinstance(step, AtenToTtnn):
                step.apply(self.ctx, prog, after)  # It verifies its own result.
                continue
            step.apply(self.ctx, prog)
            after(step.name, prog, show=number < len(self.pipeline.passes))  # The last pass's IR is the output.
            if not self.args.disable_verify:
                text.verify(prog)
                start = time.perf_counter()

    def compile_chunk(self, chunk: str, first_line: int) -> str:
        name = self.get_input_name()
        implicit, verified = not self.args.no_implicit_module, not self.args.disable_verify
        try:
            with text.opened(
                chunk, name, self.ctx, first_line=first_line, implicit_module=implicit, verified=verified
            ) as module:
                self.apply_passes(module)
                return self.output_resulting_program(module)
        except TtcError:
            raise
        except Exception as error:  # IR that verifies can still ask for what no pass expects.
            reason = printable(error)[:300]
            raise TtcError(f"{printable(name)}:{first_line}:1: error: cannot be compiled: {reason}") from error

    def read_input(self) -> str:
        if self.args.input_file in _STANDARD_STREAM:
            return text.read(sys.stdin.buffer, self.get_input_name())
        with open(self.args.input_file, "rb") as stream:
            return text.read(stream, self.get_input_name())

    def write_output(self, output: str) -> None:
        if self.args.output_file in _STANDARD_STREAM:
            print(output, end="", flush=True)
        else:
            Path(self.args.output_file).write_text(output, encoding="utf-8")

    def results(self, source: str) -> Iterator[tuple[str, list[str]]]:
        """For each chunk of the input, its output and the errors that make the command fail."""
        diagnoses = self.args.verify_diagnostics or self.args.parsing_diagnostics
        has_expectations = diagnoses and expects_errors(source)
        chunks = re.split(f"{_SEPARATOR}.*", source) if self.args.split_input_file else [source]
        all_are_empty, first_line = all(map(is_empty, chunks)), 1
        for chunk in chunks:
            output, error = "", None
            try:
                if all_are_empty or not is_empty(chunk):  # A heading before the first separator is no fault.
                    output = self.compile_chunk(chunk, first_line)
            except TtcError as raised:
                error = str(raised)
            if has_expectations:
                yield output, mismatches(chunk, self.get_input_name(), first_line, error)
            elif error is None:
                yield output, []
            elif diagnoses:  # As in xdsl-opt, the error is the output, for FileCheck to read.
                yield f"{error}\n", []
            else:
                yield "", [error]
            first_line += chunk.count("\n")

    def execute(self) -> int:
        """Do what the arguments say, and give the exit status."""
        if self.args.list_passes:
            print(list_passes(self.available_passes))
            return 0
        outputs, failed = [], False
        for output, errors in self.results(self.read_input()):
            outputs.append(output)
            for error in errors:
                _report(error)
                failed = True
        if any(outputs) or not failed:  # A run that gives only errors leaves the output file as it was.
            self.write_output(f"{_SEPARATOR}\n".join(outputs))
        return 1 if failed else 0


def main(args: Sequence[str] | None = None) -> int:
    try:
        load_plugins()
        return TtcOpt("Runs ttc's passes on aten and tt IR.", args).execute()
    except (TtcError, ArgSpecParseError) as error:
        _report(error)
    except (OSError, ValueError) as error:
        _report(printable(error))
    return 1
