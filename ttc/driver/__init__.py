"""Takes a captured graph to a program: compiles it, tries it, backs off, caches it and reports on it."""
