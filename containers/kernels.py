"""Load every kernel of methcensus, compiling those that are not cached, and print both counts."""

from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from methcensus.core.jit import PACKAGE, kernel


def load_kernels(module: str) -> list[bool]:
    """For each kernel that `module` defines, whether it had to be compiled."""
    members = vars(import_module(module)).values()
    kernels = [member for member in members if isinstance(member, kernel) and member.__module__ == module]
    return [bool(function.compile().stats.cache_misses) for function in kernels]


if __name__ == "__main__":
    paths = [path for path in sorted(PACKAGE.rglob("*.py")) if "methcensus.core.jit import" in path.read_text()]
    modules = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]
    with ProcessPoolExecutor() as pool:
        cache_misses = [is_miss for results in pool.map(load_kernels, modules) for is_miss in results]
    print(f"{cache_misses.count(False)} kernels were cached, and {cache_misses.count(True)} compiled.")
