"""Reports to draw: one that uses every part of the model, and one with hostile text throughout."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace

from buildmedic.model import (
    Bar,
    Bars,
    ContextLine,
    Evidence,
    Fields,
    Finding,
    Fix,
    Location,
    Node,
    Point,
    Report,
    Series,
    Span,
    Step,
    Table,
    TestResult,
    Timeline,
    Tree,
    Trend,
)

MESSAGE = "csrc/scale.cu:14:10: fatal error: zstd.h: No such file or directory"

CAUSE = Finding(
    problem="header-missing",
    severity="error",
    confidence="confirmed",
    summary="The header zstd.h is missing",
    subject="zstd.h",
    evidence=(
        Evidence(
            MESSAGE,
            line=212,
            source="nightly.log",
            context=(
                ContextLine(
                    210,
                    "[3/9] nvcc -O3 -Icsrc -gencode arch=compute_90,code=sm_90 -c csrc/scale.cu -o build/scale.o",
                ),
                ContextLine(211, "FAILED: build/scale.o"),
                ContextLine(212, MESSAGE),
                ContextLine(213, "   14 | #include <zstd.h>"),
                ContextLine(214, "      |          ^~~~~~~~"),
            ),
        ),
        Evidence(
            "csrc/pack.cc:3:10: fatal error: zstd.h: No such file or directory",
            line=240,
            source="nightly.log",
        ),
    ),
    fixes=(
        Fix(
            "install the package that holds it",
            "sudo apt-get install libzstd-dev",
            (Step("provide", "header", "zstd.h"),),
            "consent",
            confirmed=True,
        ),
        Fix(
            "if it is installed elsewhere, add its folder with -I",
            'CPPFLAGS="-I/opt/zstd/include" pip install .',
        ),
    ),
    why="The compiler searched its include path and found no zstd.h. The library alone is not enough.",
    caution="pip suggests that this is not its problem; upgrading pip will not help.",
    trail=("pip", "setuptools", "ninja", "nvcc"),
    activity="compiling csrc/scale.cu",
    command="nvcc -O3 -c csrc/scale.cu",
    package="boxops 0.3.0",
    attempt="Python 3.12",
    location=Location("csrc/scale.cu", 14, 10),
    count=5,
    values={"header": "zstd.h"},
)

WARNING = Finding(
    "compiler-old",
    "warning",
    "possible",
    "gcc 7 may be too old for C++20",
    evidence=(
        Evidence("-- The CXX compiler identification is GNU 7.5.0", line=31, source="nightly.log"),
    ),
    fixes=(Fix("use gcc 10 or later"),),
)

RELAY = Finding(
    "relay",
    "error",
    "confirmed",
    "ninja stopped",
    evidence=(Evidence("ninja: build stopped: subcommand failed.", line=251),),
    why="it passes on an earlier failure",
    count=2,
)


def _nights(amounts):
    return tuple(Point(f"2026-11-{day:02}", amount) for day, amount in enumerate(amounts, 1))


FULL = Report(
    command="explain",
    verdict="failed",
    findings=(CAUSE, WARNING),
    tests=(
        TestResult("//ops:copy_test", "flaky", (), (2,), 4, "bazel", 31.0),
        TestResult(
            "//ops:scale_test",
            "failed",
            (1, 17),
            (4,),
            50,
            "bazel",
            412.5,
            "AssertionError: 0.31 != 0.3",
        ),
        TestResult("tests/test_io.py::test_stream", "timeout", runner="pytest", seconds=300.0),
        TestResult("//ops:pack_test", "passed", runner="bazel", seconds=2.0),
    ),
    gaps=("The log was cut after 40 KB; the shard logs are in bazel-testlogs/ops/scale_test.",),
    headline="One cause, in 1 of 3 builds.",
    facts={"python": "3.12", "cuda": "13.0"},
    folded=(RELAY,),
    decisions=("Line 212 is the earliest error that nothing explains.",),
    blocks=(
        Timeline(
            "Where the time went",
            (
                Span("Install packages", 100, 240),
                Span("Build wheel", 340, 5200),
                Span("Run tests", 5540, 7400),
                Span("Upload", 12940, 12),
            ),
        ),
        Bars(
            "Sections of libboxops.so",
            (
                Bar(".nv_fatbin", 1400, "1.4 GiB"),
                Bar(".text", 350, "350 MiB"),
                Bar(".rodata", 70, "70 MiB"),
            ),
        ),
        Trend(
            "Step times",
            (
                Series(
                    "Run tests",
                    _nights([600 + n * 37 % 50 + 500 * (n > 20) for n in range(30)]),
                    "slower since 2026-11-22",
                ),
                Series("Build wheel", _nights([300 + n * 53 % 40 for n in range(30)])),
            ),
            "s",
        ),
        Table(
            "What changed",
            ("Package", "Was", "Now"),
            (("setuptools", "81.0.0", "82.0.0"), ("ninja", "1.11.1", "1.13.0")),
        ),
        Fields(
            "Machine", (("System", "Debian 12, x86_64"), ("Compiler", "gcc 12.2.0 at /usr/bin/gcc"))
        ),
        Tree(
            "Libraries",
            (
                Node(
                    "libboxops.so",
                    (Node("libtorch.so", (Node("libc10.so"),)), Node("libzstd.so.1: not found")),
                ),
            ),
        ),
    ),
    details={"attempts": [{"python": "3.12"}]},
)

PASSED = Report("explain", "passed")

# Each tries to become markup, a script, a command to a CI runner or a mail header.
HOSTILE = (
    '</pre></title></style><script>document.title="owned"</script><img src=x onerror="document.title=\'owned\'">',
    '" onmouseover="alert(1)" style="color:red\' x=\'',
    "a\n```\n# heading\n~~~\n[link](javascript:alert(1)) ![i](x.png) **bold** _it_ ~~s~~ <b>b</b> &amp; | a \\| b |",
    "`` ` @someone #12 GH-3 www.example.org https://example.org me@example.org :smile: $x$ [^1]",
    "1. item\n\n- [ ] task\n> quote\n===\n    code\n</details><!--",
    "x\n::set-env name=A::b\r\n ::stop-commands::z\r::error::fake %0A::add-mask::e ##[error]old ##vso[task.complete]",
    "::error file=a,line=1::fake",
    "x\r\nBcc: victim@example.org\n\nbody\n.\nFrom me =?utf-8?q?=0ABcc=3A_victim=40example.org?=",
    "]]></failure><!DOCTYPE x [<!ENTITY e 'e'>]>&e; \x00\x08\x0b\ufffe\uffff\ud800 [[ATTACHMENT|/home/user/notes]]",
    "\x1b[2J\x1b]0;title\x07\x9b31m\u202egnp.exe \x85\u2028 {{ 7*7 }} {0} é 日本語",
)

_CLOSED_SETS = {"verdict", "severity", "confidence", "status", "kind", "mode", "action"}


def filled_with(text, value=FULL):
    """A copy with this text in every field that can hold any."""
    if isinstance(value, str):
        return text
    if isinstance(value, tuple | list):
        return tuple(filled_with(text, item) for item in value)
    if isinstance(value, Mapping):
        return {text + key: filled_with(text, item) for key, item in value.items()}
    if is_dataclass(value):
        names = [field.name for field in fields(value) if field.name not in _CLOSED_SETS]
        return replace(value, **{name: filled_with(text, getattr(value, name)) for name in names})
    return value
