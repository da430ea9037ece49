import pytest

from buildmedic.model.scrubbing import scrub


@pytest.mark.parametrize(
    "text",
    [
        "https://me:SECRET99@git.example/x",
        "https://me:SECRET99@x@git.example/x",
        "https://SECRET99@git.example/x",
        "https://files.example/a?X-Amz-Signature=SECRET99&b=1",
        "https://files.example/a?access_token=SECRET99",
        "https://conda.example/t/xy-SECRET99-0123456789/channel",
        "Authorization: Bearer SECRET99",
        "AWS_SECRET_ACCESS_KEY=SECRET99 make",
        "PGPASSWORD='a SECRET99' psql",
        '{"api_key": "SECRET99"}',
        "twine upload --password SECRET99",
        "  NPM_TOKEN: SECRET99",
        "curl -u me:SECRET99 https://files.example",
        "glpat-SECRET99SECRET99SECRET99",
    ],
)
def test_a_secret_is_masked(text):
    assert "SECRET99" not in scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "error: expected ';' before '}' token",
        "pip install tokenizers==0.13.3 secretstorage==3.3 token==1",
        "git@git.example:team/repo.git",
        "TOKENIZERS_PARALLELISM=false TOKEN=$TOKEN",
        "https://files.example/pkg@1.0/file",
    ],
)
def test_what_only_sounds_secret_is_kept(text):
    assert scrub(text) == text
