"""The source code that a plan depends on: of its functions, and of the modules that it imports.

Nothing here depends on where a file lies, and no module is imported to find out.
"""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path
from types import CodeType

# Every run records these packages' versions, and `compare` lists a difference in them. So a plan
# stays the same plan when they are upgraded.
_RECORDED = {"mrbench", "dask", "distributed", "duckdb", "numpy", "pandas", "polars", "pyarrow"}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def is_standard(module: str) -> bool:
    """Say whether a module is Python's own, or of a package whose version every run records."""
    package = module.partition(".")[0]
    return package in _RECORDED or package in sys.stdlib_module_names


def is_installed(file: str) -> bool:
    """Say whether a file belongs to an installed package."""
    return not _INSTALL_FOLDERS.isdisjoint(Path(file).parts)


def read_source(path: Path) -> str:
    """Read a Python file as the interpreter does, whatever its encoding and line ends."""
    return decode_source(path.read_bytes())


def imports_in(source: str, package: str = "") -> Iterator[str]:
    """Name every module that this code may import, inside its functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def module_hashes(names: Iterable[str], beside: Path | None = None) -> dict[str, str]:
    """Hash these modules and all that they import in turn, by name.

    An installed package is hashed whole, and its imports are not followed. A module that Python
    cannot find is looked for in the folder `beside`.
    """
    hashes: dict[str, str] = {}
    waiting = list(names)
    seen = set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen or is_standard(name):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])  # its package, which is imported first
        spec = _find(name, beside)
        if not (spec and spec.has_location and spec.origin and Path(spec.origin).is_file()):
            continue
        file = Path(spec.origin)
        if is_installed(spec.origin):
            files = _installed_files(file)
            if files:
                hashes[name] = _hash_files(files)
            continue
        try:
            source = read_source(file)
            waiting += imports_in(source, spec.parent or "")
            hashes[name] = hashlib.sha256(source.encode()).hexdigest()
        except (SyntaxError, ValueError, ImportError):  # compiled, or broken where nothing uses it
            hashes[name] = _hash_files([file])
    return hashes


def _installed_files(module: Path) -> list[Path]:
    """List the files to hash for an installed module: none if the package above it has them."""
    is_package = module.stem == "__init__"
    folder = module.parent.parent if is_package else module.parent
    if (folder / "__init__.py").exists():
        return []
    return sorted(module.parent.rglob("*.py")) if is_package else [module]


def _hash_files(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _find(name: str, beside: Path | None) -> ModuleSpec | None:
    """Find a module. `importlib.util.find_spec` alone would import the packages above it."""
    if name in sys.modules:
        return None if name == "__main__" else getattr(sys.modules[name], "__spec__", None)
    parent_name, _, last = name.rpartition(".")
    if not parent_name:
        return find_spec(name) or PathFinder.find_spec(name, [str(beside)] if beside else [])
    parent = _find(parent_name, beside)
    if parent is None or parent.submodule_search_locations is None:
        return None
    # Asked by its full name, the finder would want the parent of a namespace package imported.
    spec = PathFinder.find_spec(last, list(parent.submodule_search_locations))
    if spec and spec.has_location:
        spec.name = name
    return spec


def function_source(code: CodeType) -> str | None:
    """Return a function's own code without comments, or None if Python has not kept its source."""
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    definitions = [node for node in ast.walk(tree) if _defines(node, code)]
    # The walk goes breadth first, so of nested lambdas the innermost is last.
    return ast.unparse(definitions[-1]) if definitions else None


def _defines(node: ast.AST, code: CodeType) -> bool:
    """Say whether a node is the `def` or lambda that this code was compiled from."""
    if isinstance(node, ast.FunctionDef):
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or node.lineno != code.co_firstlineno:
        return False
    # Several lambdas may share a line. One instruction of each spans its whole body.
    body = node.body
    span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    return code.co_name == "<lambda>" and span in code.co_positions()
