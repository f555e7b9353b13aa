import pytest

from rocm_ci import console, redact


@pytest.mark.parametrize("name", ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "api-key"])
def test_secret_names(name):
    assert redact.is_secret_name(name)


@pytest.mark.parametrize("name", ["PATH", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "KEY_FILE"])
def test_ordinary_names(name):
    assert not redact.is_secret_name(name)


def test_logins_and_headers_are_masked_without_harm_to_what_surrounds_them():
    assert redact.redact("https://me:pw@host/x") == "https://***@host/x"
    assert redact.redact("<a>--remote_header=k=Bearer xyz</a>") == "<a>--remote_header=k=***</a>"
    clean = '["--remote_cache=grpc://h:1","--@xla//a"]'
    assert redact.redact(clean) == clean


def test_terminal_escapes_and_workflow_commands_stay_text():
    assert console.inert("\x1b]0;x\n ::error::a ##[b]") == "\\x1b]0;x\n :\\:error::a ##\\[b]"
