"""The HTML page, in a real browser."""

import pytest

from rocm_ci.results.record import Launch, Machine, Problem
from tests.support.browser import chromium
from tests.support.cli import rocm_ci
from tests.support.results import AWKWARD, FAULT, TARGET, case, make_run, summarise


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(running):
    yield running
    assert running.events("Runtime.exceptionThrown") == []
    assert running.events("Log.entryAdded") == []
    requests = [each["request"]["url"] for each in running.events("Network.requestWillBeSent")]
    assert len([url for url in requests if not url.startswith("data:")]) == 1


def show(browser, run):
    summarise(run.folder, html=run.folder / "report.html")
    browser.open(run.folder / "report.html")


def test_a_run_with_crashes(browser, tmp_path):
    run = make_run(
        tmp_path / "run",
        Launch("1", TARGET, 1000, 2, slot="gpu0.0", log="logs/1 #.log"),
        Launch("2", TARGET, 1002, 1, slot="gpu0.0", reason="restart"),
        Launch("3", TARGET, 1000, 3, slot="gpu1.0"),
        Launch("4", TARGET, 5, 3, cached=True),
        *(case(f"T.crash{n}", "crashed", launch="1", output="last words") for n in range(2)),
        *(case(f"T.off{n}", "failed", message=f"off by 0.{n}") for n in range(3)),
        *(case(f"T.skip{n}", "skipped", message="needs 8 GPUs") for n in range(4)),
        case("T.slow", seconds=42),
    )
    (run.folder / "logs/1 #.log").write_text("the log")
    show(browser, run)
    assert browser.text("h1") == "Crashed"
    assert browser.count("#crashes .card") == 1
    for fact in (FAULT.line, FAULT.kernel, "ops_test.py:7 in go", f"{TARGET}::T.crash0", "repro"):
        assert fact in browser.text("#crashes")
    browser.click("#crashes dd > details > summary")
    assert "last words" in browser.text("#crashes")
    assert browser.text("#failures small") == "3 cases, 1 message"
    assert browser.text("#skips summary").splitlines() == ["needs 8 GPUs", "4 cases"]
    assert "T.slow" in browser.text("#slowest tr")
    shapes = [".track", ".track .launch", ".track .died", ".track .restart"]
    assert [browser.count(shape) for shape in shapes] == [2, 3, 1, 1]
    link = browser.value("document.querySelector('.track .died').href")
    assert link == (run.folder / "logs/1 #.log").as_uri()
    browser.click(".counts .failed")
    assert browser.text("#cases small") == "3 cases"
    browser.type("#search", "OFF 0.2")
    assert browser.text("#cases .row code") == f"{TARGET}::T.off2"


def test_awkward_text_stays_text(browser, tmp_path):
    texts = dict.fromkeys(["message", "details", "output", "known", "target"], AWKWARD)
    cases = [case(AWKWARD + v, v, **texts) for v in ("crashed", "failed", "skipped", "not-run")]
    launch = Launch("1", AWKWARD, 1000, 1, slot=AWKWARD, log="javascript:1")
    problem = Problem("x", AWKWARD, 5, AWKWARD)
    show(browser, make_run(tmp_path / "run", *cases, launch, problem, backend=AWKWARD))
    for _ in range(2):
        browser.click("details:not([open]) > summary")
    assert (browser.count("img"), browser.count("script"), browser.count("a.launch[href]")) == (
        0,
        2,
        0,
    )
    assert browser.value("document.title").startswith("INFRASTRUCTURE ERROR")
    for section in ("#problems", "#crashes", "#failures", "#skips", "#cases"):
        assert '</script><img src=x onerror="document.title=1">' in browser.text(section)


def test_a_matrix_against_a_base(browser, tmp_path):
    make_run(tmp_path / "base", case("T.a"))
    for gpu, verdict in (("gfx90a", "passed"), ("gfx942", "failed")):
        make_run(tmp_path / "now" / gpu, case("T.a", verdict), machine=Machine(gpus=[gpu]))
    rocm_ci("report", "now", "--against=base", "--html=page.html", cwd=tmp_path, expect=1)
    browser.open(tmp_path / "page.html")
    assert browser.text("#matrix tr").split() == ["gfx90a", "gfx942"]
    assert browser.text("#matrix tr:last-child").split() == [f"{TARGET}::T.a", "passed", "failed"]
    assert f"{TARGET}::T.a [gfx942]" in browser.text("#changes")


def test_a_large_run_draws_only_what_is_looked_at(browser, tmp_path):
    verdicts = ["failed", "skipped", *["passed"] * 8]
    cases = (
        case(f"T.test{n}_", verdicts[n % 10], target=f"//t:{n // 250}", message=f"m{n % 999}")
        for n in range(35_000)
    )
    show(browser, make_run(tmp_path / "run", *cases))
    assert browser.text("#cases small") == "35,000 cases"
    assert browser.count("*") < 2000
    browser.click("#cases .more")
    assert browser.count("#cases .row") == 125
    browser.type("#search", "test34999_")
    assert browser.text("#cases small") == "1 case"
