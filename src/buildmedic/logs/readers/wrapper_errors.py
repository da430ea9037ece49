"""The lines with which a tool reports that a command inside it failed. We call them relays."""

import re

from buildmedic.logs.readers.message import Shape
from buildmedic.logs.translations import ERROR_WORDS
from buildmedic.tools.front_ends import FRONT_ENDS

# These report that a whole step failed, whatever ran in it.
SERVICES = ("ci", "jenkins")


def _relay(tool: str, pattern: str, *literals: str) -> Shape:
    return Shape("relay", tool, literals, pattern)


RELAYS = (
    _relay(
        "",
        r"compilation terminated|\d+ (?:warnings? and \d+ )?errors? (?:generated|detected in the)"
        r"|\d+ catastrophic errors? detected|\S*cc1\w*: (?:all|some) warnings being treated as"
        r"|.{0,200}too many errors emitted|ptxas fatal : Ptx assembly aborted"
        r"|error: aborting due to|Error limit reached",
        "compilation terminated",
        " generated",
        " detected in the compilation",
        "warnings being treated as errors",
        "too many errors emitted",
        "Ptx assembly aborted",
        "error: aborting due to",
    ),
    _relay(
        "ld",
        r"\S*collect2\S*: (?:fatal )?(?:error: )?ld returned|\S+: error: linker command failed"
        r"|\S*lto-wrapper: fatal error: .*returned|\S+: error: lto-wrapper failed"
        r"|\S+: final link failed: (?:[bB]ad value|[nN]onrepresentable|symbol needs)"
        r"|\S+: failed to set dynamic section sizes|.{0,300}fatal error LNK1(?:120|169)"
        r"|ld: (?:symbol\(s\) not found|\d+ duplicate symbols?)|error: linking with '.*' failed"
        r"|.{0,400}additional relocation overflows omitted|.{0,400}more undefined references to",
        "ld returned 1 exit",
        "error: linker command failed",
        "lto-wrapper",
        "final link failed",
        "failed to set dynamic section sizes",
        "fatal error LNK1",
        "symbol(s) not found for",
        "duplicate symbol",
        "error: linking with",
        "additional relocation overflows",
        "more undefined references to",
    ),
    _relay(
        "make",
        r"(?:\S*make(?:\.exe)?(?:\[\d+\])?: (?:\*\*\* (?:\[.*\] "
        rf"(?:Error|{'|'.join(map(str.capitalize, ERROR_WORDS))})"
        r" ?-?\d+|Waiting for unfinished|Deleting)(?! \(ignored)"
        r"|Target .* not remade)|\S+: recipe for target .* failed|NMAKE : fatal error U1077)",
        ": *** ",
        "not remade because of errors",
        "recipe for target",
        "fatal error U1077",
    ),
    _relay(
        "ninja",
        r"ninja: build stopped: (?!interrupted)|ninja: error: rebuilding"
        r"|FAILED: (?!Build did|@*[\w.~+-]*//)(?:\[code=-?\d+\] )?[^\s:]+(?::[/\\]\S+)?(?:"
        r" \S*[./]\S+)*$",
        "ninja: build stopped",
        "FAILED: ",
        "ninja: error: rebuilding",
    ),
    _relay(
        "cmake",
        r"-- (?:Configuring|Generating) incomplete|(?:\*\*\* )?CMake (?:configuration|build) failed"
        r"|CMake (?:Generate|Configure) step failed|An error occurred while \w+ with CMake"
        r"|CMake Error at \S+\.(?:o|obj)(?:\.\w+)?\.cmake:\d+",
        "incomplete, errors occurred",
        "CMake configuration failed",
        "CMake build failed",
        "Generate step failed",
        "An error occurred while ",
        "CMake Error at ",
    ),
    _relay(
        "msbuild",
        r".{0,400}error MSB(?:3721|3073|6006|8066)|Build FAILED\."
        r"|Done Building Project .* -- FAILED",
        "error MSB",
        "Build FAILED.",
        "-- FAILED",
    ),
    _relay(
        "bazel",
        r"(?:FAILED|ERROR): Build did NOT complete|Target \S+ failed to build"
        r"|ERROR: .{0,900} failed:? (?:\((?:Exit|Killed|Seg|Abort|Illegal)|due to action)"
        r"|ERROR: (?:Analysis of target|command succeeded, but|Build failed\. Not"
        r"|Couldn't start the)"
        r"|ERROR: \S+ (?:Middleman|Linking|Compiling) .* failed: \d+ input file"
        r"|INFO: Build completed, \d+ tests? FAILED|FAIL(?:ED)?: @*[\w.~+-]*//.*\(Summary\)",
        "Build did NOT complete",
        " failed",
        *("ERROR: Analysis of", "ERROR: command succeeded", "ERROR: Couldn't start"),
        "INFO: Build completed, ",
        "(Summary)",
    ),
    _relay(
        "cargo",
        r"error: (?:could not compile|failed to run custom build command|build failed|test failed"
        r"|test run failed|'?cargo .* failed with code)",
        "error: could not compile",
        "error: failed to run custom build",
        "error: build failed",
        "error: test ",
        "failed with code",
    ),
    _relay(
        "maturin",
        r"(?:💥 )?maturin failed|Caused by: (?:Failed to build a native|Cargo build finished)"
        r"|Error: command \['maturin'",
        "maturin failed",
        "Failed to build a native library",
        "Cargo build finished with",
        "Error: command ['maturin'",
    ),
    _relay(
        "setuptools",
        r"(?:error: |[\w.]+(?:Error|Exit): )(?:error: )?(?:[Cc]ommand ['\"].* failed with exit"
        r"|Setup script exited with error: command|Command '.*' returned non-zero)(?<!Process)"
        r"|(?:[\w.]+Error): Error (?:compiling objects for|building) extension"
        r"|[\w.]*CompileError: \S+\.pyx$",
        "failed with exit",
        "error: Command '",
        "Error compiling objects for",
        "Error building extension",
        "CompileError: ",
    ),
    _relay(
        "",
        r"[\w.]*(?:CalledProcessError|ChildFailedError|CommandExecutionException"
        r"|BuildScriptException)"
        r"|[\w.]+Error: Command .* returned non-zero|\++ exit [1-9]\d*$|Got exit code [1-9]"
        r"|SystemExit: \d|\S+ exited with code [1-9]|.{0,200}exits with return code = -?[1-9]",
        "CalledProcessError",
        "ChildFailedError",
        "CommandExecutionException",
        "BuildScriptException",
        "SystemExit: ",
        "returned non-zero exit",
        "+ exit ",
        "Got exit code ",
        " exited with code ",
        "exits with return code",
    ),
    *(
        _relay(name, "|".join(map(re.escape, each.wrapper_errors)), *each.wrapper_errors)
        for name, each in FRONT_ENDS.items()
        if each.wrapper_errors
    ),
    _relay(
        "uv",
        r"(?:× |error: |x )Failed to (?:download and )?(?:build|prepare distributions)\b"
        r"|(?:[├╰]─▶ |cause: |Caused by: )(?:The build backend returned|Call to '\S+' failed"
        r"|Failed to (?:download and build|build|fetch wheel|resolve requirements from)"
        r"|Build backend failed)|hint: .{0,40} a problem with the package or the build",
        "Failed to build",
        "Failed to download and build",
        "Failed to prepare distributions",
        "The build backend returned",
        "failed (exit status",
        "failed (exit code",
        "Build backend failed",
        "a problem with the package or the build",
    ),
    _relay(
        "pip",
        r"error: (?:subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure"
        r"|failed-wheel-build-for-install)|× .*(?:did not run successfully|Encountered error while"
        r"|Failed to build installable)|(?:ERROR: )*(?:[Ff]ailed building (?:editable|wheel) for"
        r"|Could not build wheels for|Failed to build (?!the )|Failed cleaning build dir)"
        r"|ERROR: Command errored out|(?:ERROR: )?Command \"?.* failed with error code"
        r"|ERROR:? Backend (?:subprocess exited|operation failed)|ERROR: Exception:$"
        r"|(?:Building (?:wheel|editable)|Preparing|Getting req|Running setup|Installing b).*"
        r"(?:\.\.\. ?error|finished with status 'error')$",
        "error: ",
        "did not run successfully",
        "Encountered error while",
        "Failed building ",
        "Could not build wheels",
        "Failed to build ",
        "ERROR",
        "failed with error code",
        "... error",
        "finished with status 'error'",
    ),
    _relay(
        "conda-build",
        r"Command failed: \S*(?:bash|cmd\.exe)|(?:WARNING.{0,40})?TESTS FAILED: \S+-\d",
        "Command failed: ",
        "TESTS FAILED: ",
    ),
    _relay(
        "rpmbuild",
        r"(?:error: )?Bad exit status from|RPM build errors:",
        "Bad exit status from",
        "RPM build errors:",
    ),
    # Packaging systems and task runners
    _relay(
        "",
        r"(?:dpkg-buildpackage|dh_\w+|debuild): (?:fatal )?error.* returned exit (?:code|status)"
        r"|Copr build error: |ERROR: Command failed:$|(?:==> )?ERROR: A failure occurred in \w+"
        r"|error: builder for '.*' failed|ERROR: Task \(.*\) failed with exit code"
        r"|ERROR: Service '.*' failed to build|ERROR: build step \d+ .*failed|gyp ERR! not ok"
        r"|evaluation failed :\(|BUILD FAILED in \d",
        "subprocess returned exit status",
        " returned exit code ",
        "Copr build error: ",
        "ERROR: Command failed:",
        "A failure occurred in ",
        "error: builder for ",
        "ERROR: Task (",
        "ERROR: Service ",
        "ERROR: build step ",
        "gyp ERR! not ok",
        "evaluation failed :(",
        "BUILD FAILED in ",
    ),
    _relay("ctest", r"Errors while running CTest", "Errors while running CTest"),
    _relay(
        "docker",
        r"(?:ERROR|error|failed to solve|buildx ).{0,2000}did not complete successfully"
        r"|The command '.*' returned a non-zero code|(?:ERROR|error).*executor failed running",
        "did not complete successfully",
        "returned a non-zero code",
        "executor failed running",
    ),
    _relay(
        "ansible",
        r"(?:fatal|failed): \[\S+?(?: -> \S+)?\](?:: FAILED!| \(item=)|\[ERROR\]: Task failed"
        r"|(?:PLAY RECAP \*+ )?\S+ : ok=\d+ .*failed=[1-9]",
        "FAILED!",
        "failed: [",
        "[ERROR]: Task failed",
        " unreachable=",
    ),
    _relay(
        "jenkins",
        r"Build step '.*' marked build as failure|Finished: FAILURE|ERROR: script returned exit",
        "marked build as failure",
        "Finished: FAILURE",
        "script returned exit code",
    ),
    _relay(
        "ci",
        r"(?:Error: |ERROR: )?(?:Process completed with exit code|Job failed: (?:command terminated"
        r" with )?exit (?:code|status)) -?[1-9]"
        r"|The command \".*\" (?:failed and )?exited with [1-9]"
        r"|Done\. Your build exited with [1-9]|(?:Error: )?The process '.*' failed with exit code"
        r"|(?:Bash|Cmd\.exe|PowerShell) exited with code|Exited with code exit status"
        r"|.{0,60}(?:[Ss]cript|[Cc]ommand|pull) (?:exited"
        r"|failed) with (?:exit )?code [1-9]\d*(?:\.|$)",
        "Process completed with exit code",
        "ERROR: Job failed",
        " exited with ",
        "failed with exit code",
        "Exited with code",
    ),
)
