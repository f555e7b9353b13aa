import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_ci import redact
from rocm_ci.errors import InfrastructureError, UsageError
from rocm_ci.storage import index, scrub
from rocm_ci.storage.address import Address, is_plain_path
from rocm_ci.storage.index import File, Index
from rocm_ci.storage.transfer import Transfer
from rocm_ci.storage.wheel_files import for_python

SOURCE = Address("bucket", "set/_FILES.json")


def listing(*names, created=0.0, **ci):
    return Index(1, "run", "id", created, dict.fromkeys(names, File(0, "")), ci)


@pytest.mark.parametrize("text", ["s3://b/p/q", "s3://b/p/q/", " S3://b//p//q\r\n"])
def test_addresses_as_people_type_them(text):
    assert Address.parse(text) == Address("b", "p/q")


@pytest.mark.parametrize(
    "text", ["", "b/p", "s3://", "s3:///p", "gs://b", "s3://b/../p", "s3://h:9/b"]
)
def test_bad_addresses(text):
    with pytest.raises(UsageError):
        Address.parse(text)


@given(st.text("ab./ \n\0", max_size=8))
def test_a_plain_path_stays_in_its_folder(path):
    if is_plain_path(path):
        assert os.path.normpath(os.path.join("/top", path)) == f"/top/{path}"
        assert Address.parse(f"s3://b/{path}/").key == path


@pytest.mark.parametrize("names", [["../x"], ["/x"], ["a/../../x"], [""], ["a", "a/b"]])
def test_an_index_with_an_unusable_path_is_refused(names):
    with pytest.raises(InfrastructureError, match="unusable path"):
        index.decode(listing(*names).encode(), SOURCE)


def test_damaged_and_newer_indexes_are_refused():
    with pytest.raises(InfrastructureError, match="damaged"):
        index.decode(listing("a").encode()[:-9], SOURCE)
    with pytest.raises(UsageError, match="format 2"):
        index.decode(b'{"format": 2}', SOURCE)


def test_a_rerun_of_an_old_workflow_run_is_older():
    rerun = listing(created=9, GITHUB_RUN_ID="99", GITHUB_RUN_ATTEMPT="2")
    assert rerun.is_older_than(listing(created=5, GITHUB_RUN_ID="100"))
    assert not rerun.is_older_than(listing(created=5, GITHUB_RUN_ID="99"))
    assert not rerun.is_older_than(listing(created=5))


@given(st.integers(0, 5 << 40))
def test_parts_cover_the_file_within_the_limits_of_s3(size):
    parts = Transfer(Path(), SOURCE, File(size, "")).parts
    assert 1 <= len(parts) <= 10_000
    assert 5 << 20 <= parts.step <= 5 << 30
    assert parts[-1] + parts.step >= size


@pytest.mark.parametrize(
    ("version", "tag"),
    [("3.12", "cp312-cp312"), ("3.14.1", "cp314-cp314"), ("3.14-nogil", "cp314-cp314t")],
)
def test_wheels_for_a_python(version, tag):
    plugins = [
        f"plugin-1-{t}-linux_x86_64.whl" for t in ("cp312-cp312", "cp314-cp314", "cp314-cp314t")
    ]
    wheels = dict.fromkeys(["pjrt-1-py3-none-linux_x86_64.whl", *plugins], File(0, ""))
    suited, lacking = for_python(wheels, version)
    assert list(suited) == ["pjrt-1-py3-none-linux_x86_64.whl", f"plugin-1-{tag}-linux_x86_64.whl"]
    assert not lacking
    assert for_python(wheels, "3.11")[1] == ["plugin"]


@pytest.mark.parametrize("shift", [0, 1, 7, 40])
def test_a_secret_is_masked_across_blocks_and_other_bytes_stay(tmp_path, shift):
    redact.register("seam-spanning-secret")
    before, after = b"x" * (2 * scrub._BLOCK - shift), b"\xff\0\r\n\xc3\xa9"
    (tmp_path / "in").write_bytes(before + b"seam-spanning-secret" + after)
    scrub.write_masked(tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == before + b"***" + after
