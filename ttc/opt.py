"""ttc-opt: xdsl-opt for ttc's dialects and passes, with one-line errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from ttc.dialects import text
from ttc.emit import emit
from ttc.errors import TtcError, printable
from ttc.passes.legalize import VerifyLegal
from ttc.passes.pipeline import PASSES, AtenToTtnn


@dataclass(frozen=True)
class PythonTarget(Target):
    name = "python"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        VerifyLegal().apply(ctx, module)
        output.write(emit(module).text)


class TtcOpt(xDSLOptMain):
    version_format = f"ttc-opt {version('ttc')}, on xDSL {{xdsl_version}}"

    def register_all_dialects(self) -> None:
        self.ctx = text.TtcContext()

    def register_all_passes(self) -> None:
        for name, kind in PASSES.items():
            self.register_pass(name, lambda kind=kind: kind)  # type: ignore[misc]

    def register_all_targets(self) -> None:
        super().register_all_targets()
        self.available_targets = {"mlir": self.available_targets["mlir"], "python": lambda: PythonTarget}

    def apply_passes(self, prog: ModuleOp) -> bool:
        """Whoever prints the passes gets those of `aten-to-ttnn` one by one."""
        if not self.args.print_between_passes or not all(isinstance(x, AtenToTtnn) for x in self.pipeline.passes):
            return super().apply_passes(prog)
        for step in self.pipeline.passes:
            step.apply(self.ctx, prog, lambda name, module: print(f"IR after {name}:", text.to_text(module), sep="\n"))  # type: ignore[call-arg]
        return True

    def process(self, chunk: str, first_line: int) -> str:
        """What one piece of the input becomes."""
        args, name = self.args, self.get_input_name()
        implicit, verified = not args.no_implicit_module, not args.disable_verify
        try:
            module = text.parse(
                chunk, name, self.ctx, first_line=first_line, implicit_module=implicit, verified=verified
            )
            self.apply_passes(module)
            return self.output_resulting_program(module)
        except TtcError as error:
            if args.verify_diagnostics or args.parsing_diagnostics:
                return f"{error}\n"
            raise
        except Exception as error:  # IR that verifies can still ask for what no pass expects.
            raise TtcError(
                f"{printable(name)}:{first_line}:1: error: cannot be compiled: {printable(error)[:300]}"
            ) from error

    def run(self) -> None:
        stream, _ = self.get_input_stream()
        with stream:
            source = text.read(stream, self.get_input_name())
        outputs, first_line = [], 1
        for chunk in source.split("// -----") if self.args.split_input_file else [source]:
            outputs.append(self.process(chunk, first_line))
            first_line += chunk.count("\n")
        # The output file is opened last, so that an error leaves it as it was.
        if self.args.output_file is None:
            print("// -----\n".join(outputs), end="", flush=True)
        else:
            Path(self.args.output_file).write_text("// -----\n".join(outputs), encoding="utf-8")


def main(args: Sequence[str] | None = None) -> int:
    try:
        TtcOpt("Runs ttc's passes on aten and tt IR.", args).run()
    except TtcError as error:
        print(error if ": error: " in str(error) else f"ttc-opt: error: {error}", file=sys.stderr)
    except ArgSpecParseError as error:
        print(f"ttc-opt: error: {error}", file=sys.stderr)
    except (OSError, ValueError) as error:
        hint = f". The passes are: {', '.join(PASSES)}" if "Unrecognized passes" in str(error) else ""
        print(f"ttc-opt: error: {printable(error)}{hint}", file=sys.stderr)
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
