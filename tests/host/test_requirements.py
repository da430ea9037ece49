"""Lists of requirements, as people save them."""

import pytest

from buildmedic.host.requirements.project_metadata import read_metadata
from buildmedic.host.requirements.reading import read_requirements
from buildmedic.model import InputError
from support.projects import write


def read(directory, files, name="requirements.txt"):
    write(directory, files)
    return read_requirements(directory / name, {"TOKEN": "t"})


def lines(entries):
    return [str(entry.requirement) for entry in entries]


def test_includes_constraints_hashes_options_and_sources(tmp_path):
    text = """-r more/base.txt
        -cpins.txt
        --extra-index-url https://${TOKEN}@index.example.org/simple  # a comment
        -f wheels
        a[x]==1 ; python_version < "3.9" \\
            --hash=sha256:aa \\
            --hash=sha256:bb
        -e git+https://example.org/b.git@v1#egg=b
        c @ git+https://example.org/c.git
        -e .[test]
        d @ file:///tmp/build/80754af9/d_1605303209453/work
    """
    files = {"more/base.txt": "e>=1.\n-r ../requirements.txt", "pins.txt": "f<2", "wheels/x": ""}
    found = read(tmp_path, {"requirements.txt": text, **files})
    assert lines(found.entries) == ["e>=1", 'a[x]==1; python_version < "3.9"', "d"]
    assert found.entries[1].hashes == ("sha256:aa", "sha256:bb")
    assert found.entries[1].origin.endswith("requirements.txt:5")
    assert lines(found.constraints) == ["f<2"]
    assert found.index_options == [
        "--extra-index-url=https://t@index.example.org/simple",
        f"--find-links={(tmp_path / 'wheels').as_uri()}",
    ]
    assert [(s.name, s.editable, s.extras) for s in found.sources] == [
        ("b", True, ()),
        ("c", False, ()),
        ("", True, ("test",)),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_line_ends(tmp_path, encoding):
    (tmp_path / "r.txt").write_bytes("# café\r\na==1\xa0\r\nb\r\n".encode(encoding))
    assert lines(read(tmp_path, {}, "r.txt").entries) == ["a==1", "b"]


def test_condas_export_form(tmp_path):
    text = "_libgcc_mutex=0.1=main\nopenssl=1.1.1k=h27cfd23_0\nnumpy=1.19.2=py38h54aff64_0\n"
    found = read(tmp_path, {"requirements.txt": f"{text}python=3.8.5=h7579374_1\na=2=pypi_0"})
    assert lines(found.entries) == ["numpy==1.19.2", "a==2"]
    assert (str(found.python), found.not_python) == ("==3.8.*", ["_libgcc_mutex", "openssl"])


def test_an_environment_file_in_a_directory(tmp_path):
    text = "dependencies:\n- python>=3.7\n- pytorch::pytorch=1.10\n- scipy >=1.2,<2\n- pip:\n  - a==1\n"
    found = read(tmp_path, {"environment.yml": text}, ".")
    assert lines(found.entries) == ["pytorch==1.10.*", "scipy<2,>=1.2", "a==1"]
    assert found.entries[2].origin.endswith("environment.yml:6")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a==1\npip install b", "txt:2: .*is a command"),
        ("numpy   1.19.5", "NAME==VERSION"),
        ("a≥1", "U\\+2265"),
        ("-r absent.txt", "txt:1: .*absent.txt: No such file"),
        ("--frobnicate 1", "no option"),
        ("# nothing", "has no requirements"),
        ("a\0b", "not a list"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, {"requirements.txt": text})


@pytest.mark.parametrize(
    ("files", "dependencies", "is_complete"),
    [
        ({"setup.py": "A = ['a']\nsetup(install_requires=A + ['b>1'])"}, ("a", "b>1"), True),
        (
            {
                "setup.py": "with open('requirements.txt') as f: R = f.read().split()\nsetup(install_requires=R)",
                "requirements.txt": "a==1",
            },
            ("a==1",),
            True,
        ),
        ({"setup.py": "setup(install_requires=compute())"}, (), False),
        ({"setup.py": "print 'two'"}, (), False),
        ({"setup.cfg": "[options]\ninstall_requires =\n  a\n  b"}, ("a", "b"), True),
        (
            {
                "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.8"\na = "^0.2.1"\nb = "1.0"'
            },
            ("a<0.3,>=0.2.1", "b==1.0"),
            True,
        ),
    ],
)
def test_a_projects_dependencies(tmp_path, files, dependencies, is_complete):
    write(tmp_path, files)
    found = read_metadata(tmp_path)
    assert (found.dependencies, found.is_complete) == (dependencies, is_complete)


def test_a_name_too_long_for_the_file_system_is_passed_on_to_the_installer(tmp_path):
    found = read(tmp_path, {"requirements.txt": f"-f {'w' * 300}\na"})
    assert found.index_options[0].endswith("w" * 300)
