# The checks of `make lint`, with the tools and versions that it installs in .venv.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: layers
        name: import-linter
        entry: .venv/bin/lint-imports --no-logo
        language: system
        types: [python]
        pass_filenames: false
      - id: mypy
        name: mypy on the compiler
        entry: .venv/bin/mypy -p ttc
        language: system
        files: ^(ttc|dialects|passes)/.*\.py$
        pass_filenames: false
      - id: mypy-scripts
        name: mypy on the scripts
        entry: .venv/bin/mypy benchmarks examples tools
        language: system
        files: ^(benchmarks|examples|tools)/.*\.py$
        pass_filenames: false
