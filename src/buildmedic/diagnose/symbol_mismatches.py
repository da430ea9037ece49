"""A symbol that is defined, but under another spelling than the one that is asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from buildmedic.binaries.lookalikes import Lookalike, abi_flag, string_abis
from buildmedic.diagnose.binary_wording import ABI_NAMES, exact_finding, symbol_text, symbols_listed
from buildmedic.diagnose.fixes import make_fix
from buildmedic.model import Finding, Fix, Step
from buildmedic.model.amounts import listed


class Mismatch(NamedTuple):
    wanted: str
    users: Sequence[str]
    offered: Lookalike


def mismatch_finding(owner: str, mismatches: Sequence[Mismatch]) -> Finding:
    """They all differ in the same way, and `owner` defines their lookalikes."""
    wanted, offered = mismatches[0].wanted, mismatches[0].offered.name
    users = listed(user for mismatch in mismatches for user in mismatch.users)
    names = symbols_listed([mismatch.wanted for mismatch in mismatches], 2)
    problem, confidence = "c-linkage-mismatch", "confirmed"
    why = 'C++ adds the parameter types to a function\'s symbol, unless it is declared extern "C".'
    fixes: list[Fix | str]
    match mismatches[0].offered.difference:
        case "abi":
            problem = "cxx-abi-mismatch"
            ours, theirs = string_abis(wanted, offered)
            summary = f"{users} uses {ABI_NAMES[ours]}, but {owner} uses {ABI_NAMES[theirs]}"
            why = (
                "std::string and std::list have another layout, and another name in symbols, under"
                " each ABI. All code that passes them to each other must use the same one."
            )
            fixes = [
                _match_abi(users, theirs, ours),
                f"Use a build of {owner} with {ABI_NAMES[ours]}",
            ]
        case "defined-as-c":
            summary = f"{users} calls {names} as C++, but {owner} defines it with C linkage"
            fixes = [
                f'Wrap its declaration, or the #include, in extern "C" {{ }} and rebuild {users}'
            ]
        case "defined-as-c++":
            summary = f"{users} calls {names} with C linkage, but {owner} defines it as C++"
            fixes = [f'Declare it extern "C" where it is defined, and rebuild {owner}']
        case "underscore":
            problem, confidence = "undefined-reference", "likely"
            summary = f"{users} needs {wanted}, but {owner} spells it {offered}"
            why = "Fortran compilers add an underscore to a name, unless it is declared bind(C)."
            fixes = [f"Call it as {offered}, or declare it bind(C) on the Fortran side"]
        case _:
            problem, confidence = "undefined-reference", "likely"
            summary = f"{owner} defines {names} only with other parameters or qualifiers"
            why = "The declaration that was compiled is not the one that was defined."
            fixes = [
                f"Make the declaration and the definition agree; if {owner} is another project's,"
                f" rebuild {users} against the headers of that same version"
            ]
    return exact_finding(
        problem,
        summary,
        subject=wanted,
        evidence=(
            text
            for name, needed_by, alike in mismatches
            for text in (
                f"{listed(needed_by)} needs {_both(name)}",
                f"{owner} defines {_both(alike.name)}",
            )
        ),
        why=why,
        fixes=fixes,
        confidence=confidence,
        values={"symbol": wanted},
    )


def _both(name: str) -> str:
    """A short mangled name is shown too, as it may be all that differs."""
    text = symbol_text(name)
    return f"{text} [{name}]" if text != name and len(name) < 40 else text


def _match_abi(users: str, theirs: str, ours: str) -> Fix:
    flag = abi_flag(theirs, ours)
    steps = [Step("append-flag", "CXXFLAGS", flag), Step("rebuild")]
    return make_fix(f"Rebuild {users} from clean with {flag}", steps)
