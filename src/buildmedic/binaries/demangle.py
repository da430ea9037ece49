"""Turn a C++ symbol into what its author wrote. For display only: compare names mangled."""

import re
import shutil
from collections.abc import Callable
from functools import cache, lru_cache

from buildmedic.process import capture

# The runtime's demangler recurses, and a short hostile name can expand enormously.
_MANGLED = re.compile(r"_Z[\w.$]{1,2000}", re.ASCII)
_STRING_IN_FULL = re.compile(
    r"basic_string<char, std::(?:__1::)?char_traits<char>, std::(?:__1::)?allocator<char> ?>"
)


def short_strings(text: str) -> str:
    """Demangled text with `string` for its expansion. The namespace, which shows the ABI, stays."""
    return _STRING_IN_FULL.sub("string", text)


@lru_cache(maxsize=4096)
def demangle(name: str) -> str:
    """The name itself if it is not C++ or nothing here can read it. An `@VERSION` is kept."""
    bare, at, version = name.partition("@")
    if not _MANGLED.fullmatch(bare):
        return name
    return ((_runtime_demangler() or _cxxfilt)(bare) or bare) + at + version


@cache
def _runtime_demangler() -> Callable[[str], str | None] | None:
    try:
        import ctypes

        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        free = ctypes.CDLL(None).free
    except (ImportError, OSError, AttributeError, TypeError):
        return None
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    free.argtypes = [ctypes.c_void_p]

    def call(name: str) -> str | None:
        address = function(name.encode(), None, None, None)
        if not address:
            return None
        try:
            return ctypes.string_at(address).decode(errors="replace")
        finally:
            free(address)

    return call


def _cxxfilt(name: str) -> str | None:
    program = shutil.which("c++filt")
    return capture([program], stdin=name + "\n", timeout=5).stdout.strip() if program else None
