"""report.html in a real browser."""

import math
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import parfocal
from parfocal.cli import main
from parfocal.dimensions import Dimension
from parfocal.records import Exported, Failed
from parfocal.report import page as report
from parfocal.storage import Disk
from tests.simulation import Simulation, space

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
MARKUP = '"></svg></script><img src=x onerror="document.title=1">{{7*7}}'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a history's page, or the one in a folder. No page may ask for another file."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)

    def open_page(history=None, folder=tmp_path):
        if history:
            report.write(history, Disk(folder))
        page.goto((folder / report.FILE).resolve().as_uri())
        assert "nan" not in "".join(page.locator("svg").evaluate_all(GEOMETRY))
        return page

    yield open_page
    page.close()
    assert (errors, [url for url in requests if not url.endswith(report.FILE)]) == ([], [])


GEOMETRY = "all => all.map(svg => svg.innerHTML.match(/(points|c[xy])=.[^>]*/g)?.join() ?? '')"


def test_a_search_leaves_its_page_and_the_command_writes_it_again(
    write_space, in_process, visit, capsys
):
    tables = "[search]\nx.grid = [0.1, 0.3, 0.9]\nfault.grid = ['none', 'raise']"
    results = parfocal.run(write_space(tables))
    left = (results.out / report.FILE).read_text()
    (results.out / report.FILE).unlink()
    assert main(["report", str(results.out)]) == 0
    assert Path(capsys.readouterr().out.strip()).read_text() == left

    page = visit(folder=results.out)
    expect(page.locator("pre").first).to_have_text(f"parfocal rerun runs/toy {results.best.trial}")
    expect(page.locator(".heat tr", has=page.locator("td.winner"))).to_contain_text("0.3")
    expect(page.locator("td.winner")).to_have_text("0.1111")
    expect(page.get_by_text("failed: RuntimeError: the toy broke")).to_have_count(1)


def test_scores_are_plotted_one_rung_at_a_time(visit):
    history = Simulation(space()).run()
    page = visit(history)
    for rung in (1, 9):
        page.get_by_role("button", name=str(rung), exact=True).click()
        notes = page.locator("[data-rung]:visible circle").all_text_contents()
        assert len(notes) == sum(trial.step >= rung for trial in history.trials)
        assert all(note.endswith(f"at step {rung}") for note in notes)


def test_pointing_at_a_trial_finds_it_in_the_charts(visit):
    history = Simulation(space()).run()
    page = visit(history)
    page.locator("tr.winner").hover()
    assert set(page.locator("svg .lit").evaluate_all("all => all.map(m => m.dataset.trial)")) == {
        str(history.best().number)
    }


def test_the_front_joins_the_trials_that_nothing_beats(visit):
    losses = {1: 3.0, 2: 1.5, 4: 2.0, 8: 1.0}
    plan = space(search={"size": Dimension("grid", [*losses])}, trials=4, steps=1, tradeoff="size")
    page = visit(Simulation(plan, lambda s, _: losses[s["size"]]).run())
    assert len(page.locator("polyline.front").get_attribute("points").split()) == 3


def test_users_text_stays_text_and_pictures_are_inside(visit, tmp_path):
    search = {MARKUP: Dimension("grid", [MARKUP, "b"]), "x": Dimension("uniform", [0, 1])}
    history = Simulation(space(name=MARKUP, search=search, fixed={"note": MARKUP})).run()
    loser = next(trial for trial in history.trials if trial.state == "cut")
    history.apply(Failed(loser.number, MARKUP, MARKUP))
    history.apply(Exported(history.best().number, 27, 0, False))
    (tmp_path / "best").mkdir()
    Image.new("RGB", (7, 5)).save(tmp_path / 'best/<b>"fit.png')
    page = visit(history)
    assert page.title() == f"{MARKUP} · Parfocal"
    expect(page.locator("summary").last).to_contain_text(MARKUP)
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [7]
    expect(page.locator("figcaption")).to_have_text('<b>"fit.png')


@pytest.mark.parametrize(
    "curve",
    [
        lambda s, step: math.nan,
        lambda s, step: 0,
        lambda s, step: None if step % 5 else -s["x"],
        lambda s, step: 10 ** (600 * s["x"] - 300) * (-1) ** step,
    ],
    ids=["diverged", "constant", "gaps", "extreme"],
)
@pytest.mark.parametrize("trials", [1, 20])
def test_odd_scores_still_give_a_page(visit, curve, trials):
    page = visit(Simulation(space(trials=trials), curve).run())
    expect(page.get_by_role("heading", name="Ranking")).to_be_visible()
