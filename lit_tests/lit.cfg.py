# ruff: noqa: F821 - lit defines `config`.
import os
import sys

import lit.formats

config.name = "ttc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(os.path.dirname(config.test_source_root), "build", "lit")
config.environment["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]

# Through the custom form and through the generic one.
config.substitutions.insert(0, ("ROUND_TRIP", "ttc-opt %s --print-op-generic | ttc-opt | ttc-opt | filecheck %s"))
