"""A digest of all that a plan does, so that a changed plan neither resumes nor compares.

It must come out the same in another process, folder or host. A hash of the plan's pickle would
not: that holds file names, the order of sets, and which objects happen to be shared.
"""

import copyreg
import dis
import hashlib
import os
import re
import sys
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from mrbench.plan import sources
from mrbench.plan.expressions import Expr
from mrbench.plan.jobs import Job
from mrbench.plan.operators import Operator

_PLAIN = (type(None), bool, int, float, complex, str)
_BLOCK = 1 << 16  # how many of an array's values are copied at a time


def plan_digest(plan: Job, sql: str, file: Path | None) -> str:
    """Hash the jobs, the SQL, the plan's file, and the code and values that those refer to."""
    hasher = _Hasher()
    jobs = [hasher.hash(job) for job in plan.jobs]
    text = sources.read_source(file) if file else ""
    classes = hasher.class_hashes()
    imported = [*hasher.modules, *sources.imports_in(text)]
    modules = sources.module_hashes(imported, beside=file.parent if file else None)
    return _sha256([jobs, sql, text, classes, sorted(modules.items())])[:16]


class _Hasher:
    """A hasher of values by what they hold, which notes the modules and classes that it meets."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._classes: list[type] = []
        #: By id. Each value is kept, so that no other can take its id.
        self._hashes: dict[int, tuple[object, str]] = {}

    def hash(self, value: object) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._hashes:
            self._hashes[id(value)] = value, "itself"  # for a value that refers to itself
            self._hashes[id(value)] = value, _sha256(self._contents(value))
        return self._hashes[id(value)][1]

    def class_hashes(self) -> list[str]:
        """Hash the bodies of the classes met so far, and of any that those lead to.

        This comes last since a class may hold its instances, as an enum does. Their hashes would
        then depend on which of them a set gave first.
        """
        hashes = []
        while self._classes:
            self._classes.sort(key=lambda kind: kind.__qualname__)
            kind = self._classes.pop()
            body = {name: each for name, each in vars(kind).items() if _is_written(name, each)}
            hashes.append(self.hash((kind, kind.__bases__, body)))
        return hashes

    def _contents(self, value: Any) -> object:
        """Return what stands for a value in its hash."""
        match value:
            case Operator():
                return type(value).__name__, str(value)
            case Expr():
                return value.signature
            case FunctionType():
                return self._function(value)
            case CodeType():
                return value.co_code, value.co_names, self.hash(value.co_consts)
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case type():
                self.modules.add(value.__module__)
                if not _is_library(value.__module__):
                    self._classes.append(value)
                return value.__qualname__
            case staticmethod() | classmethod():
                return self.hash(value.__func__)
            case property():
                return self.hash(value.fget)
        return self._data(value)

    def _data(self, value: Any) -> object:
        """Return what stands for a value that is not code."""
        if value is os.environ:  # a batch job's is never the login shell's
            return "environ"
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if type(value) in (list, tuple) or isinstance(value, KeysView | ValuesView | ItemsView):
            return [self.hash(each) for each in value]
        if isinstance(value, set | frozenset):
            return sorted(self.hash(each) for each in value)
        if type(value) in (dict, MappingProxyType):
            return [(self.hash(key), self.hash(each)) for key, each in value.items()]
        if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, _numpy_hash(value)
        # Arrow's buffers hold padding, and the rest of whatever a slice was cut from.
        if isinstance(value, pa.Table | pa.RecordBatch):
            return value.column_names, self.hash(value.columns)
        if isinstance(value, pa.Array | pa.ChunkedArray):
            return str(value.type), _arrow_hash(value)
        if name := _library_name(value):
            return self.hash(type(value)), name
        return self._pickled(value)

    def _pickled(self, value: Any) -> object:
        """Hash the parts that pickle would send to a worker."""
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # such as a lock or an open file, which a worker makes for itself
            return self.hash(type(value))
        if isinstance(parts, str):  # it goes by name, as a function under `functools.cache` does
            self.modules.add(getattr(value, "__module__", None) or "")
            return parts, self.hash(getattr(value, "__wrapped__", None))
        return [self.hash(list(each) if isinstance(each, Iterator) else each) for each in parts]

    def _function(self, function: FunctionType) -> object:
        """Return what stands for a function: its code, and the values that the code reads."""
        # Not `__module__`, which a decorator copies from the function that it wraps.
        module = function.__globals__.get("__name__", "")
        code = function.__code__
        self.modules.add(module)
        if _is_library(module):
            made_by_a_call = "<locals>" in code.co_qualname
            return code.co_qualname, self.hash(_closure(function) if made_by_a_call else None)
        scope = function.__globals__
        read = (_names(code, "LOAD_GLOBAL", "LOAD_NAME") | _names_in_text(code)) & scope.keys()
        values = {name: scope[name] for name in read} | _closure(function)
        values |= _module_attributes(values, _names(code, "LOAD_ATTR", "LOAD_METHOD"))
        source = sources.function_source(code)
        self.modules.update(sources.imports_in(source) if source else _names(code, "IMPORT_NAME"))
        defaults = function.__defaults__, function.__kwdefaults__, vars(function)
        return (
            source or self.hash(code),
            self.hash(dict(sorted(values.items()))),
            self.hash(defaults),
        )


def _is_library(module: str) -> bool:
    """Say whether a module is somebody else's, whose inner values are no part of a plan."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (sources.is_standard(module) or sources.is_installed(file))


def _library_name(value: object) -> str | None:
    """Name an object that a library keeps beside its class, such as a global random generator."""
    module = type(value).__module__
    # At a prompt, `builtins._` is whatever was last shown.
    if module == "builtins" or module not in sys.modules or not _is_library(module):
        return None
    names = (name for name, each in vars(sys.modules[module]).items() if each is value)
    return min(names, default=None)


def _numpy_hash(values: np.ndarray) -> str:
    digest = hashlib.sha256()
    for start in range(0, values.size, _BLOCK):
        digest.update(values.flat[start : start + _BLOCK].tobytes())
    return digest.hexdigest()


def _arrow_hash(values: pa.Array | pa.ChunkedArray) -> str:
    digest = hashlib.sha256()
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    for start in range(0, len(values), _BLOCK):
        block = values.slice(start, _BLOCK)
        if is_number:
            digest.update(np.asarray(block.is_valid()).tobytes())
            digest.update(np.asarray(block.drop_null()).tobytes())
        else:
            digest.update(ascii(block.to_pylist()).encode())
    return digest.hexdigest()


def _is_written(name: str, attribute: object) -> bool:
    """Tell what a class's author wrote from the bookkeeping that Python adds."""
    return not name.startswith("__") or isinstance(attribute, FunctionType)


def _closure(function: FunctionType) -> dict[str, object]:
    """Return the values that a function closes over, by name."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def _module_attributes(values: Mapping[str, object], names: set[str]) -> dict[str, object]:
    """Find the values that code which uses these names can read as `module.name`."""
    found: dict[str, object] = {}
    modules = [each for each in values.values() if isinstance(each, ModuleType)]
    while modules:
        module = modules.pop()
        if _is_library(module.__name__):
            continue
        for name in names & vars(module).keys():
            path = f"{module.__name__}.{name}"
            if path not in found:
                found[path] = attribute = vars(module)[name]
                if isinstance(attribute, ModuleType):
                    modules.append(attribute)
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Walk a function's instructions, and those of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names(code: CodeType, *operations: str) -> set[str]:
    """Return the names that the code's instructions of these kinds use."""
    return {each.argval for each in _instructions(code) if each.opname in operations}


def _names_in_text(code: CodeType) -> set[str]:
    """Find the variables that pandas' `query` and `eval` would read, which are written `@name`."""
    texts = (each.argval for each in _instructions(code) if each.opname == "LOAD_CONST")
    return {name for text in texts if isinstance(text, str) for name in re.findall(r"@(\w+)", text)}


def _sha256(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
