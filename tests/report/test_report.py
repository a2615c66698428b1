"""The report in a real browser. Screenshots and PDFs are left in each test's directory."""

import contextlib
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from altruism.paper.claims import evaluate_claims
from altruism.parameters import DEFAULTS
from altruism.report import assets
from altruism.report.description import describe_study
from altruism.report.page import write_report
from altruism.store.tables import read_csv, write_csv
from altruism.study.definition import read_study
from support.study import ROOT, Study

pytestmark = pytest.mark.browser
MARKUP = "</script><img src=x onerror=alert(1)> & $x^$"
AWKWARD_NAME = "R&D's $noise$"
MEASURE_FILE = "def gives_half(state):\n    return (state.donations >= 0.45).mean()\n"
DESKTOP_WIDTH, PHONE_WIDTH, A4_CONTENT_WIDTH = 1280, 390, 680


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study of a user's own, with every kind of section."""
    study = Study(tmp_path_factory.mktemp("own_study"))
    rows = [f"{arm},{index % 6},{index % 4}\n" for arm in (MARKUP, "plain") for index in range(30)]
    (study.directory / "lab.csv").write_text("".join(["arm,gave,expected\n", *rows]))
    (study.directory / "measures.py").write_text(MEASURE_FILE)
    shutil.copy(ROOT / "studies/rules/loss_aversion.py", study.directory)
    fit = {"dataset": "lab", "free": {"noise": [0, 1]}, "budget": 32, "fresh_replicates": 8}
    study.configure(
        label=MARKUP,
        scenarios={
            AWKWARD_NAME: {"noise": 0.1},
            "averse": {
                "rule_file": "loss_aversion.py",
                "grid": {
                    "learning_rate": [0.1, 0.4],
                    "habituation": [0.5, 1],
                    "loss_aversion": [1, 3],
                },
            },
            "networks": {
                "grid": {"network": ["well_mixed", "watts_strogatz"], "mean_degree": [2, 6]},
                "schedule": [{"step": 10, "noise": 0.2}],
                "tracked_agent_count": 3,
            },
            "sobol": {
                "sensitivity": {"points": 4, "ranges": {"noise": [0, 1], "habituation": [0, 1]}}
            },
        },
        datasets={
            "lab": {
                "path": "lab.csv",
                "donation": "gave",
                "endowment": 10,
                "by": "arm",
                "expectation_column": "expected",
            }
        },
        fits={
            "both": fit,
            "additive": fit
            | {
                "treatment": "plain",
                "free": {"noise": [0, 1], "noise_rule": ["additive", "lapse"]},
            },
        },
        measures={"gives_half": {"path": "measures.py"}},
        figures={"formats": "pdf"},
    )
    shutil.copytree(study.directory, study.results / "scenarios/removed")
    study.run()
    return study


@pytest.fixture(scope="module")
def grid_study(tmp_path_factory):
    """One scenario on the paper's grid, whose trajectories are as long as the paper's."""
    study = Study(tmp_path_factory.mktemp("grid_study"))
    values = {"from": 0, "to": 1, "step": 0.1}
    study.configure(
        model={"agents": 50},
        grid={"learning_rate": values, "habituation": values},
        figures={"formats": "pdf"},
    ).run()
    return study


def rewrite_report(study, directory, copy_count=1, **changes):
    """The report of `copy_count` copies of the only scenario, as if it were the paper's."""
    results = directory / "results"
    shutil.copytree(study.results, results, ignore=shutil.ignore_patterns("cells", "noisy"))
    names = [f"copy_{index}" for index in range(copy_count)]
    for name in names:
        for parent in ("scenarios", "comparisons"):
            shutil.copytree(study.results / parent / "noisy", results / parent / name)
    first = results / "scenarios" / names[0]
    paper_values = {"agents": DEFAULTS["agents"], "replicates": 100}
    write_csv(read_csv(first / "summary.csv").assign(**paper_values), directory / "paper.csv")
    description = replace(describe_study(read_study([study.config], {})), **changes)
    evaluate_claims(
        [directory / "paper.csv"],
        [first / "paper_bins.parquet"],
        description.is_shipped_model,
        results / "claims.csv",
    )
    designs = {name: description.scenarios["noisy"]._replace(name=name) for name in names}
    write_report(
        replace(description, scenarios=designs),
        overview_paths=sorted(results.glob("[a-z]*.*")),
        scenario_paths=sorted(results.glob("scenarios/*/*")),
        dataset_paths=sorted(results.glob("datasets/*/*")),
        comparison_paths=sorted(results.glob("comparisons/*/*/*")),
        fit_paths=[],
        report_path=results / "report.html",
    )
    return results / "report.html"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a copy of a report, offline. An error, a dialog or a request fails the test."""
    problems = []
    with contextlib.closing(browser.new_context(offline=True)) as context:

        def open_copy(report_path, width=DESKTOP_WIDTH):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 900})
            page.on("pageerror", lambda error: problems.append(error))
            page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
            page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
            page.goto(f"file://{shutil.copy(report_path, tmp_path)}")
            page.locator(".map td").first.wait_for()
            return page

        yield open_copy
    assert problems == []


@pytest.fixture
def page(study, open_report):
    return open_report(study.results / "report.html")


def get_card(page, scenario):
    return page.locator(f'.card[data-scenario="{scenario}"]')


def get_titles(page):
    return page.locator(".card:visible .cell-title").all_inner_texts()


def open_all_details(page):
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


def list_clipped_elements(page):
    """The tables, maps and figures that are wider than their container or than the page."""
    return page.locator("html, .table, .card, figure, pre, nav").evaluate_all(
        """all => all.filter(each => each.scrollWidth > each.clientWidth + 2)
            .map(each => each.textContent.slice(0, 80))"""
    )


def test_a_users_study_starts_with_its_own_results(page, tmp_path):
    sections = page.locator("main > section").evaluate_all("all => all.map(each => each.id)")
    assert sections == [
        "results",
        "explorer",
        "fits",
        "laboratory",
        "scenarios",
        "model",
        "provenance",
    ]
    assert "dictator game" in page.locator("#introduction").inner_text()
    assert "not tested" not in page.content()
    assert "removed" not in page.locator("main").inner_text().lower()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
    page.screenshot(path=tmp_path / "desktop.png", full_page=True)
    open_all_details(page)
    assert list_clipped_elements(page) == []


def test_headlines_keep_treatments_apart_and_include_own_measures(page, study):
    table = page.locator("#results table").nth(1)
    rows = table.locator("tbody tr", has_text="Averse")
    settings = table.locator('[data-label="Setting"]').all_inner_texts()
    assert [" ".join(text.split()) for text in settings] == [
        "",
        "loss aversion = 1",
        "loss aversion = 3",
        "network = Watts–Strogatz, mean degree = 2",
        "network = Watts–Strogatz, mean degree = 6",
        "network = well-mixed",
        "",
    ]
    assert "0.1 to 0.4" in rows.first.locator('[data-label="Averaged over"]').inner_text()
    expected = study.read_table("headlines.csv")["gives_half"][0]
    actual = page.locator('#results [data-label="Gives half"]').first.inner_text().split()[0]
    assert actual == f"{expected:.3f}"


def test_fits_sensitivity_and_networks_have_sections(page, study):
    fit = page.locator(".fit").first
    summaries = read_csv(study.results / "fits/both/check.csv")["summary"]
    assert summaries[0].replace("`", "") in fit.locator("p").first.inner_text()
    assert fit.locator('[data-label="Posterior"]').count() == 2
    assert (
        "lapse" in page.locator(".fit").last.locator('[data-label="Posterior"]').last.inner_text()
    )
    assert sorted(page.locator('#ranking [data-label="Fit"]').all_inner_texts()) == [
        "Additive",
        "Both",
    ]
    assert page.locator(".contrasts tbody tr").count() == 1
    assert page.locator(".sensitivity tbody tr").count() == len(
        study.read_table("scenarios/sobol/sensitivity.csv")
    )
    assert page.locator("#networks img:visible").count() == 2
    assert page.locator("#histories img:visible").count() == 1
    effects = page.locator('.interventions [data-label="Effect"]').all_inner_texts()
    expected = study.read_table("scenarios/networks/effects.csv")["difference"].tolist()
    actual = [text.split()[0].replace("−", "-") for text in effects]
    assert actual == [f"{value:z.3f}" for value in expected]
    assert get_card(page, "networks").locator(".event").count() == 1
    assert page.locator('a[download="networks_gives_half.pdf"]').count() == 1


def test_one_table_has_every_distance_to_a_dataset(page, study):
    table = page.locator(".comparison", has_text="Distance to Engel").locator("table")
    models = table.locator('[data-label="Scenario or fit"]').all_inner_texts()
    assert {"Sampling error alone", AWKWARD_NAME, "Averse", "Networks", "Sobol"} < set(models)
    assert "Fit: Additive (fitted to plain)" in models
    distances = table.locator('[data-label="Total variation"]').all_inner_texts()
    assert distances == sorted(distances)
    expected = study.read_table("comparisons/averse/engel/best.csv")["total_variation"][0]
    assert distances[models.index("Averse")].startswith(f"{expected:.3f}")
    assert "Fit: Both" in page.locator(".comparison", has_text="Distance to Lab").inner_text()


def test_each_rule_is_shown_with_its_users(page):
    paper_rule, rule_file = page.locator(".rule").all()
    assert "Equations 1 to 4 are the paper's" in paper_rule.inner_text()
    assert "Averse" not in paper_rule.inner_text()
    assert "Used by Averse." in rule_file.inner_text()
    assert "are the paper's" not in rule_file.locator("p").inner_text()
    source = (ROOT / "studies/rules/loss_aversion.py").read_text()
    assert rule_file.locator("pre").first.text_content() == source
    assert re.search(r"Date:\s+\d{4}-\d\d-\d\d", page.locator("#provenance").inner_text())


def test_names_stay_text(page):
    assert page.locator(".label").inner_text() == MARKUP
    assert MARKUP in page.locator("#laboratory").inner_text()
    assert MARKUP in page.locator("#config").inner_text()
    assert get_card(page, AWKWARD_NAME).locator("h3").inner_text() == AWKWARD_NAME


def test_a_chosen_cell_shows_the_values_of_the_tables(page, study):
    card, directory = get_card(page, AWKWARD_NAME), f"scenarios/{AWKWARD_NAME}"
    histograms, trajectories = study.read_table(f"{directory}/histograms.parquet"), set()
    open_all_details(page)
    table_rows = page.locator(".scenario").first.locator("tbody").first.locator("tr")
    for index, cell in study.read_table(f"{directory}/summary.csv").iterrows():
        card.locator("td").nth(index).click()
        assert get_titles(page)[0] == f"𝑙 = {cell['learning_rate']:g}, ℎ = {cell['habituation']:g}"
        expected = "{mean_donation:.3f} [{mean_donation_low:.3f}, {mean_donation_high:.3f}]".format(
            **cell
        )
        assert card.locator("[data-measure=mean_donation]").inner_text() == expected
        assert (
            table_rows.nth(index).locator('[data-label="Mean donation"]').inner_text() == expected
        )
        heights = card.locator("[data-series=donations]").evaluate_all(
            "bars => bars.map(bar => bar.height.baseVal.value)"
        )
        frequencies = histograms.query(f"cell == {index}")["donation_frequency"].tolist()
        assert [each / sum(heights) for each in heights] == pytest.approx(frequencies, abs=0.003)
        trajectories.add(card.locator("[data-series=mean_donation]").get_attribute("points"))
    assert len(trajectories) == 4
    assert not re.search(r"[-−]0\.0+\b", page.locator("main").inner_text())


def test_scenarios_share_one_choice(page):
    page.locator("[name='at.learning_rate']").select_option("0.5")
    page.locator("[name='at.habituation']").select_option("1")
    page.locator("[name='at.loss_aversion']").select_option("3")
    assert get_titles(page)[:2] == [
        "𝑙 = 0.5, ℎ = 1",
        "𝑙 = 0.4, ℎ = 1, loss aversion = 3 (the nearest cell)",
    ]
    tops = {card.bounding_box()["y"] for card in page.locator(".card").all()}
    assert len(tops) == 1
    for tile in get_card(page, "networks").locator("td").all():
        tile.click()
        expect(tile).to_have_attribute("aria-selected", "true")


def read_view(page):
    """All that the explorer's state determines."""
    page.locator(".map td").first.wait_for()
    return (
        page.locator("select").evaluate_all("all => all.map(each => each.value)"),
        get_titles(page),
        page.locator(".colour-scale").inner_text(),
        page.locator(".map td").evaluate_all("all => all.map(each => each.style.backgroundColor)")[
            :4
        ],
    )


def test_a_link_and_the_back_button_restore_the_view(page, tmp_path):
    initial_view = read_view(page)
    page.locator("[name=colour]").select_option("gini_bins")
    get_card(page, AWKWARD_NAME).locator("td").first.click()
    page.get_by_role("checkbox", name="Sobol").uncheck()
    view, link = read_view(page), page.locator(".permalink").evaluate("link => link.href")
    assert all(before != after for before, after in zip(initial_view, view, strict=True))

    page.get_by_role("navigation").get_by_text("Provenance").click()
    expect(page.get_by_role("navigation")).to_be_in_viewport()
    (tmp_path / "other.html").write_text("Another page")
    page.goto(f"file://{tmp_path}/other.html")
    page.go_back()
    assert read_view(page) == view
    page.goto(f"file://{tmp_path}/other.html")
    page.goto(link)
    assert read_view(page) == view
    expect(get_card(page, AWKWARD_NAME)).to_be_in_viewport()


def test_a_map_is_one_tab_stop_with_arrow_keys(page):
    page.get_by_role("checkbox").last.focus()
    page.keyboard.press("Tab")
    first_map = page.get_by_role("grid").first
    for key, expected in [
        ("ArrowUp", "𝑙 = 0.1, ℎ = 0.5"),
        ("ArrowUp", "𝑙 = 0.1, ℎ = 0.5"),
        ("ArrowRight", "𝑙 = 0.1, ℎ = 1"),
        ("ArrowDown", "𝑙 = 0.5, ℎ = 1"),
    ]:
        page.keyboard.press(key)
        assert get_titles(page)[0] == expected
    expect(first_map).to_be_focused()
    expect(first_map).to_have_css("outline-width", "3px")
    page.keyboard.press("Tab")
    expect(page.get_by_role("grid").nth(1)).to_be_focused()


def test_downloads_are_the_workflows_files(page, study):
    open_all_details(page)
    assert page.locator("a.external").count() == 0
    for name in ("histograms.pdf", "histograms.data.csv", "summary.csv"):
        with page.expect_download() as download:
            page.locator(f'a[download="{AWKWARD_NAME}_{name}"]').click()
        expected = study.results / "scenarios" / AWKWARD_NAME / name
        assert download.value.path().read_bytes() == expected.read_bytes()


def test_nothing_is_clipped_on_a_phone(study, open_report, tmp_path):
    page = open_report(study.results / "report.html", PHONE_WIDTH)
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    open_all_details(page)
    assert list_clipped_elements(page) == []


def test_nothing_is_clipped_in_print(page, tmp_path):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_CONTENT_WIDTH, "height": 900})
    assert page.evaluate("[...document.images].every(image => image.checkVisibility())")
    assert page.locator("select:visible").count() == 0
    open_all_details(page)
    assert list_clipped_elements(page) == []
    page.pdf(path=tmp_path / "report.pdf", format="A4")


def test_claims_have_both_values_and_a_reason(grid_study, open_report, tmp_path):
    page = open_report(rewrite_report(grid_study, tmp_path), PHONE_WIDTH)
    claims = pd.read_csv(tmp_path / "results/claims.csv").query("verdict != 'not tested'")
    holding_count = (claims["verdict"] == "holds").sum()
    assert page.locator("#claims h2").inner_text().endswith(f"{holding_count} of 6 hold")
    for row, claim in zip(page.locator("#claims tbody tr").all(), claims.itertuples(), strict=True):
        _, verdict, published, value, reason = row.locator("td").all_inner_texts()
        assert (verdict.lower(), published, value) == (
            claim.verdict,
            claim.published_text,
            claim.value_text,
        )
        assert reason.startswith(claim.reason)
    assert list_clipped_elements(page) == []
    captions = page.locator(".scenario figcaption").all_text_contents()
    assert sum("Figure 2" in caption for caption in captions) == 2
    assert page.locator(".map td").count() == page.locator(".scenario tbody tr").count() == 121


def test_an_edited_model_is_not_called_the_papers(grid_study, open_report, tmp_path):
    page = open_report(rewrite_report(grid_study, tmp_path, is_shipped_model=False))
    assert "was edited" in page.locator("#introduction .warning").inner_text()
    assert "are the paper's" not in " ".join(page.locator("p").all_inner_texts())
    assert page.locator("#claims").count() == 0


@pytest.mark.parametrize(("scenario_count", "max_bytes"), [(5, 15e6), (20, 30e6)])
def test_size(grid_study, open_report, tmp_path, scenario_count, max_bytes):
    report_path = rewrite_report(grid_study, tmp_path, scenario_count)
    assert report_path.stat().st_size < max_bytes
    page = open_report(report_path)
    assert page.locator(".card:visible").count() == 5
    assert page.locator("a.external").count() == 0


def test_a_download_beyond_the_size_limit_links_to_its_file(
    grid_study, open_report, tmp_path, monkeypatch
):
    monkeypatch.setattr(assets, "MAX_REPORT_BYTES", 0)
    page = open_report(rewrite_report(grid_study, tmp_path))
    assert page.locator("a[download]:not(.external)").count() == 0
    assert (tmp_path / "results" / page.locator("a.external").first.get_attribute("href")).is_file()
