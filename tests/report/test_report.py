"""The report in Chromium and in Firefox. Screenshots are left in each test's directory."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from selenium.webdriver import Keys

from altruism.paper.claims import evaluate_claims
from altruism.parameters import DEFAULTS
from altruism.report import result_files
from altruism.report.description import describe_study
from altruism.report.page import write_report
from altruism.store.tables import read_csv, write_csv
from altruism.study.definition import read_study
from support.browser import Page, start_browser, wait_until
from support.study import ROOT, Study

pytestmark = pytest.mark.browser
MARKUP = "</script><img src=x onerror=alert(1)> & $x^$"
AWKWARD_NAME = "R&D's $noise$"
MEASURE_FILE = "def gives_half(state):\n    return (state.donations >= 0.45).mean()\n"
LAPTOP_SIZE, PHONE_SIZE, A4_CONTENT_SIZE = (1366, 768), (390, 900), (680, 900)
DOI_URL = "https://doi.org/10.1038/s41598-017-07712-9"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study of a user's own, with every kind of section."""
    study = Study(tmp_path_factory.mktemp("own_study"))
    rows = [f"{arm},{index % 6},{index % 4}\n" for arm in (MARKUP, "plain") for index in range(30)]
    (study.directory / "lab.csv").write_text("".join(["arm,gave,expected\n", *rows]))
    (study.directory / "measures.py").write_text(MEASURE_FILE)
    shutil.copy(ROOT / "studies/rules/loss_aversion.py", study.directory)
    fit = {"dataset": "lab", "free": {"noise": [0, 1]}, "budget": 32, "fresh_replicates": 8}
    study.write_config(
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
            "lattice": {"network": "lattice", "agents": 16, "noise": 0.1},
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
    study.run_snakemake()
    return study


@pytest.fixture(scope="module")
def grid_study(tmp_path_factory):
    """One scenario on the paper's grid, whose trajectories are as long as the paper's."""
    study = Study(tmp_path_factory.mktemp("grid_study"))
    values = {"from": 0, "to": 1, "step": 0.1}
    study.write_config(
        model={"agents": 50},
        grid={"learning_rate": values, "habituation": values},
        figures={"formats": "pdf"},
    ).run_snakemake()
    return study


def rewrite_report(study, directory, copy_count=1, summary_changes=frozendict(), **changes):
    """The report of `copy_count` copies of the only scenario, as if it were the paper's."""
    results = directory / "results"
    shutil.copytree(study.results, results, ignore=shutil.ignore_patterns("cells", "noisy"))
    names = [f"copy_{index}" for index in range(copy_count)]
    for name in names:
        for parent in ("scenarios", "comparisons"):
            shutil.copytree(study.results / parent / "noisy", results / parent / name)
    headline = read_csv(results / "headlines.csv")
    write_csv(pd.concat(headline.assign(scenario=n) for n in names), results / "headlines.csv")
    first = results / "scenarios" / names[0]
    write_csv(read_csv(first / "summary.csv").assign(**summary_changes), first / "summary.csv")
    paper_values = {"agents": DEFAULTS["agents"], "replicates": 100}
    write_csv(read_csv(first / "summary.csv").assign(**paper_values), directory / "paper.csv")
    description = replace(describe_study(read_study([study.config], {})), **changes)
    evaluate_claims(
        [directory / "paper.csv"],
        [first / "paper_bins.parquet"],
        description.is_shipped_model,
        results / "claims.csv",
    )
    designs = {name: replace(description.scenarios["noisy"], name=name) for name in names}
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
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request, download_directory):
    with start_browser(request.param, download_directory) as driver:
        yield driver


@pytest.fixture
def open_report(driver, tmp_path):
    """Opens a copy of a report. An error, a dialog or a request fails the test."""
    pages = []

    def open_copy(report_path, size=LAPTOP_SIZE):
        pages.append(page := Page(driver, report_path, tmp_path, size))
        page.find_element(".map td")
        return page

    yield open_copy
    assert pages[-1].list_problems() == []


@pytest.fixture
def page(study, open_report):
    return open_report(study.results / "report.html")


@pytest.fixture
def download(page, download_directory):
    def download_file(name):
        path = download_directory / name
        path.unlink(missing_ok=True)
        page.click_element(f'a[download="{name}"]')
        return wait_until(lambda: path.exists() and path.read_bytes())

    return download_file


def select_card(scenario):
    return f'.card[data-scenario="{scenario}"]'


def select_column(label):
    return f'[data-label="{label}"]'


def get_titles(page):
    return page.read_texts(".card:not([hidden]) .cell-title")


def open_all_details(page):
    page.evaluate_expression("details", "element.open = true")


def count_visible(page, selector):
    return sum(page.evaluate_expression(selector, "element.checkVisibility()"))


def list_clipped_elements(page):
    """The tables, maps and figures that are wider than their container or than the page."""
    texts = page.evaluate_expression(
        "html, .table, .card, figure, pre, nav",
        "element.scrollWidth > element.clientWidth + 2 && element.textContent.slice(0, 80)",
    )
    return [text for text in texts if text is not False]


def test_a_users_study_starts_with_its_own_results(page, tmp_path):
    assert page.evaluate_expression("main > section", "element.id") == [
        "results",
        "explorer",
        "fits",
        "laboratory",
        "scenarios",
        "model",
        "provenance",
    ]
    assert "dictator game" in page.read_text("#introduction")
    assert "not tested" not in page.driver.page_source
    assert "removed" not in page.read_text("main").lower()
    assert min(page.evaluate_expression("img", "element.naturalWidth")) > 500
    open_all_details(page)
    assert list_clipped_elements(page) == []
    for section in ("results", "fits", "model"):
        page.click_element(f"nav a[href='#{section}']")
        page.driver.save_screenshot(tmp_path / f"{section}.png")


def test_headlines_keep_treatments_apart_and_include_own_measures(page, study):
    assert page.read_texts(f"#results {select_column('Setting')}")[:8] == [
        "",
        "loss aversion = 1",
        "loss aversion = 3",
        "network = Watts–Strogatz, mean degree = 2",
        "network = Watts–Strogatz, mean degree = 6",
        "network = well-mixed",
        "",
        "",
    ]
    assert "0.1 to 0.4" in page.read_texts(select_column("Averaged over"))[1]
    expected = study.read_table("headlines.csv")["gives_half"][0]
    assert page.read_text(f"#results {select_column('Gives half')}").startswith(f"{expected:.3f} ")


def test_headlines_give_the_pooled_effect_of_a_schedule(page, study):
    texts = page.read_texts(select_column("Effect of the schedule on the mean donation"))
    assert [text.replace("−", "-") for text in texts if text != "–"] == [
        f"{row.difference:z.3f} [{row.difference_low:z.3f}, {row.difference_high:z.3f}]"
        for row in study.read_table("scenarios/networks/pooled_effects.csv").itertuples()
    ]
    assert len(set(texts) - {"–"}) == 3


def test_scenarios_are_described_by_what_differs(page):
    assert "transient = 30" in page.read_text("#shared-settings")
    differences = page.read_texts(select_column("What differs"))
    assert "δ = 0.1" in differences[0]
    assert "loss aversion = 1 to 3" in differences[1]
    assert not any("transient" in text for text in differences)
    assert "𝑁 = 20" in page.read_text("#shared-settings")
    assert [text[:6] for text in differences if "𝑁" in text] == ["𝑁 = 16"]


def test_a_headline_is_marked_if_its_cells_drift(grid_study, open_report, tmp_path):
    changes = {"drifting": lambda summary: summary["learning_rate"] < 0.25}
    page = open_report(rewrite_report(grid_study, tmp_path, summary_changes=changes))
    assert set(page.read_texts(select_column("Still drifting"))) == {"† 18 of 81"}
    assert page.read_text("#results .warning").startswith("†")
    page = open_report(rewrite_report(grid_study, tmp_path / "still", 1, {"drifting": False}))
    assert "†" not in page.read_text("#results")


def test_sobol_indices_come_with_their_design(page):
    assert "below 0 or above 1" in page.read_text(".sensitivity")
    assert "has 4 points" in page.read_text(".design")
    for selector in (".design", ".sensitivity figcaption", select_column("What differs")):
        assert "δ = 0 to 1" in page.read_text(selector)
        assert "ℎ = 0 to 1" in page.read_text(selector)


def test_a_lattice_has_no_figure_that_shows_nothing(page):
    titles = page.evaluate_expression("img", "element.alt")
    assert "Lattice: Donations on the network" in titles
    assert "Networks: Donation by degree" in titles
    assert "Lattice: Donation by degree" not in titles
    assert "all learners have the same degree" in page.read_text("#networks")
    assert "Lattice: Share of unmatched agents" not in titles
    assert "no more than sampling error" in page.read_text(".constant")


def test_fits_sensitivity_and_networks_have_sections(page, study):
    summary = read_csv(study.results / "fits/additive/check.csv")["summary"].item()
    assert summary.replace("`", "") in page.read_texts(".fit")[1]
    assert [text.count("Warning") for text in page.read_texts(".fit")] == [1, 1]
    captions = page.read_texts(".fit caption")
    assert len(captions) == page.count_elements(".fit table")
    assert all(text.startswith("Fit: ") and "too few samples" in text for text in captions)
    estimates = page.read_texts(f".fit {select_column('Posterior')}")
    assert len(estimates) == 4
    assert estimates[-1] == "Too few samples"
    assert sorted(page.read_texts(f"#ranking {select_column('Fit')}")) == ["Additive", "Both"]
    assert page.count_elements(".contrasts tbody tr") == 1
    assert "number of pairs" not in page.read_text(".contrasts")
    assert "fixed agents" not in page.read_text(".fit table")
    indices = study.read_table("scenarios/sobol/sensitivity.csv")
    assert page.count_elements(".sensitivity tbody tr") == len(indices)
    assert count_visible(page, "#networks img") == 2
    assert count_visible(page, "#histories img") == 1
    effects = page.read_texts(f".interventions {select_column('Effect')}")
    expected = study.read_table("scenarios/networks/effects.csv")["difference"].tolist()
    actual = [text.split()[0].replace("−", "-") for text in effects]
    assert actual == [f"{value:z.3f}" for value in expected]
    assert page.count_elements(f"{select_card('networks')} .event") == 1
    assert page.count_elements('a[download="networks_gives_half.pdf"]') == 1


def test_one_table_has_every_distance_to_a_dataset(page, study, download, download_directory):
    section = ".comparison:has(a[download='distances_engel.csv'])"
    models = page.read_texts(f"{section} {select_column('Scenario or fit')}")
    assert {"Sampling error alone", AWKWARD_NAME, "Averse", "Networks", "Sobol"} < set(models)
    assert any(re.fullmatch(r"Fit: Additive \(.*samples\), fitted to plain", m) for m in models)
    distances = page.read_texts(f"{section} {select_column('Total variation')}")
    assert distances == sorted(distances)
    expected = study.read_table("comparisons/averse/engel/best.csv")["total_variation"][0]
    assert distances[models.index("Averse")].startswith(f"{expected:.3f}")
    assert "Fit: Both" in page.read_text(".comparison:has(a[download='distances_lab.csv'])")

    download("distances_engel.csv")
    table = read_csv(download_directory / "distances_engel.csv").set_index("model")
    assert list(table.index) == models
    assert table.loc["Averse", "total_variation"] == pytest.approx(expected, rel=1e-12)


def test_each_rule_is_shown_with_its_users(page):
    paper_rule, rule_file = page.read_texts(".rule > p")
    assert "Equations 1 to 4 are the paper's" in paper_rule
    assert "Averse" not in paper_rule
    assert "Used by Averse." in rule_file
    assert "are the paper's" not in rule_file
    source = (ROOT / "studies/rules/loss_aversion.py").read_text()
    assert source in page.evaluate_expression(".rule details[open] pre", "element.textContent")


def test_the_equations_and_the_doi_are_in_view(page):
    page.click_element("nav a[href='#model']")
    assert page.is_uncovered(f".equations td, #model a[href='{DOI_URL}']")
    equations = page.read_texts(".equations tr")
    assert [text[0] for text in equations] == list("1234")
    assert equations[2] == "3. Habituation D ← (1 − h) D + h π"
    assert page.count_elements(f"#introduction a[href='{DOI_URL}']") == 1


def test_names_stay_text(page):
    assert page.read_text(".label") == MARKUP
    assert MARKUP in page.read_text("#laboratory")
    assert MARKUP in page.read_text("#config")
    assert page.read_text(f"{select_card(AWKWARD_NAME)} h3") == AWKWARD_NAME


def test_a_chosen_cell_shows_the_values_of_the_tables(page, study):
    card, directory = select_card(AWKWARD_NAME), f"scenarios/{AWKWARD_NAME}"
    histograms, trajectories = study.read_table(f"{directory}/histograms.parquet"), set()
    open_all_details(page)
    table_values = page.read_texts(f".scenario {select_column('Mean donation')}")
    for index, cell in study.read_table(f"{directory}/summary.csv").iterrows():
        page.click_element(f"{card} td", index)
        assert get_titles(page)[0] == f"𝑙 = {cell['learning_rate']:g}, ℎ = {cell['habituation']:g}"
        expected = "{mean_donation:.3f} [{mean_donation_low:.3f}, {mean_donation_high:.3f}]".format(
            **cell
        )
        assert page.read_text(f"{card} [data-measure=mean_donation]") == expected
        assert table_values[index] == expected
        heights = page.evaluate_expression(
            f"{card} [data-series=donations]", "element.height.baseVal.value"
        )
        frequencies = histograms.query(f"cell == {index}")["donation_frequency"].tolist()
        assert [bar / sum(heights) for bar in heights] == pytest.approx(frequencies, abs=0.003)
        trajectories.add(page.find_element(f"{card} polyline").get_dom_attribute("points"))
    assert len(trajectories) == 4
    assert not re.search(r"[-−]0\.0+\b", page.read_text("main"))


def test_scenarios_share_one_choice(page):
    page.select_option("at.learning_rate", "0.5")
    page.select_option("at.habituation", "1")
    page.select_option("at.loss_aversion", "3")
    assert get_titles(page)[:2] == [
        "𝑙 = 0.5, ℎ = 1",
        "𝑙 = 0.4, ℎ = 1, loss aversion = 3 (the nearest cell)",
    ]
    assert len(set(page.evaluate_expression(".card", "element.offsetTop"))) == 1
    tiles = f"{select_card('networks')} td"
    for index in range(page.count_elements(tiles)):
        page.click_element(tiles, index)
        assert page.find_element(tiles, index).get_dom_attribute("aria-selected") == "true"


def test_a_sample_shows_its_nearest_cell_until_one_is_chosen_on_its_map(page, study):
    sampled = study.read_table("scenarios/sobol/summary.csv")["habituation"]

    def get_habituation():
        return sampled[int(re.match(r"Cell (\d+)", get_titles(page)[-1])[1])]

    page.select_option("at.habituation", "1")
    assert get_habituation() == sampled.max()
    assert get_titles(page)[-1].endswith("(the nearest cell)")
    page.click_element(f"{select_card('sobol')} td[title^='Cell {sampled.idxmin()}:']")
    assert get_habituation() == sampled.min()
    assert get_titles(page)[0].endswith("ℎ = 1")
    page.select_option("at.habituation", "0.5")
    assert get_habituation() == sampled[sampled <= 0.5].max()


def test_names_stay_above_the_values_on_a_laptop(page, tmp_path):
    page.click_element("nav a[href='#explorer']")
    page.driver.save_screenshot(tmp_path / "explorer.png")
    assert page.is_uncovered(".card h3, .card .cell-value")
    assert page.read_texts(".cell-value")[0].startswith("Mean donation: 0.")
    page.evaluate_expression(
        ".card:first-child dl", "element.scrollIntoView({block: 'start'}) ?? scrollBy(0, -40)"
    )
    page.driver.save_screenshot(tmp_path / "scrolled.png")
    assert page.is_uncovered(".card h3, .card dd")


def read_view(page):
    """All that the explorer's state determines."""
    page.find_element(".map td")
    return (
        page.evaluate_expression("select", "element.value"),
        get_titles(page),
        page.read_text(".colour-scale"),
        page.evaluate_expression(".map td", "element.style.backgroundColor")[:4],
    )


def test_a_link_and_the_back_button_restore_the_view(page, tmp_path):
    initial_view, other_page = read_view(page), tmp_path / "other.html"
    page.select_option("colour", "gini_bins")
    page.click_element(f"{select_card(AWKWARD_NAME)} td")
    page.click_element("input[value=sobol]")
    view, link = read_view(page), page.find_element(".permalink").get_property("href")
    assert all(before != after for before, after in zip(initial_view, view, strict=True))

    page.click_element("nav a[href='#provenance']")
    assert page.is_uncovered("nav")
    other_page.write_text("Another page")
    page.driver.get(other_page.as_uri())
    page.driver.back()
    assert read_view(page) == view
    page.driver.get(other_page.as_uri())
    page.driver.get(link)
    assert read_view(page) == view
    assert page.is_uncovered(f"{select_card(AWKWARD_NAME)} h3")

    page.click_element(f"{select_card(AWKWARD_NAME)} td", -1)
    assert read_view(page) != view
    page.driver.back()
    wait_until(lambda: read_view(page) == view)


def test_the_link_is_copied(page):
    page.select_option("colour", "gini_bins")
    page.click_element(".permalink")
    assert wait_until(lambda: page.read_text("[role=status]")) == "The link is copied."
    page.evaluate_expression("h1", "element.after(document.createElement('textarea'))")
    page.find_element("textarea").send_keys(Keys.CONTROL, "v")
    assert page.find_element("textarea").get_property("value") == page.driver.current_url
    assert "colour=gini_bins" in page.driver.current_url


def test_a_map_is_one_tab_stop_with_arrow_keys(page):
    page.evaluate_expression("input[value=sobol]", "element.focus()")
    page.press_key(Keys.TAB)
    for key, expected in [
        (Keys.UP, "𝑙 = 0.1, ℎ = 0.5"),
        (Keys.UP, "𝑙 = 0.1, ℎ = 0.5"),
        (Keys.RIGHT, "𝑙 = 0.1, ℎ = 1"),
        (Keys.DOWN, "𝑙 = 0.5, ℎ = 1"),
    ]:
        page.press_key(key)
        assert get_titles(page)[0] == expected
    assert page.driver.switch_to.active_element == page.find_element(".map")
    assert page.find_element(".map").value_of_css_property("outline-width") == "3px"
    page.press_key(Keys.TAB)
    assert page.driver.switch_to.active_element == page.find_element(".map", 1)


def test_a_figure_is_enlarged_by_keyboard(page):
    page.evaluate_expression("#networks details:first-of-type summary", "element.focus()")
    widths = []
    for key in (Keys.TAB, Keys.ENTER, Keys.SPACE):
        page.press_key(key)
        widths.append(page.find_element("#networks img").size["width"])
    assert widths[0] == widths[2] < 0.85 * widths[1]


def test_downloads_are_the_workflows_files(page, study, download):
    open_all_details(page)
    assert page.count_elements("a.external") == 0
    for name in ("histograms.pdf", "histograms.data.csv", "summary.csv"):
        expected = study.results / "scenarios" / AWKWARD_NAME / name
        assert download(f"{AWKWARD_NAME}_{name}") == expected.read_bytes()


def test_the_provenance_can_be_downloaded(page, download):
    text = download("provenance.txt").decode()
    assert re.match(r"Date: \d{4}-\d\d-\d\d", text)
    assert " ".join(text.split()) == page.read_text("#provenance dl")
    assert [download("config.yaml").decode()] == page.evaluate_expression(
        "#config", "element.textContent"
    )


def test_nothing_is_clipped_on_a_phone(study, open_report, tmp_path):
    page = open_report(study.results / "report.html", PHONE_SIZE)
    page.click_element("nav a[href='#explorer']")
    page.driver.save_screenshot(tmp_path / "phone.png")
    open_all_details(page)
    assert list_clipped_elements(page) == []


def test_nothing_is_clipped_in_print(page):
    page.apply_print_styles()
    page.resize_viewport(*A4_CONTENT_SIZE)
    assert count_visible(page, "img") == page.count_elements("img")
    assert count_visible(page, "select") == 0
    open_all_details(page)
    assert list_clipped_elements(page) == []


def test_claims_have_both_values_and_a_reason(grid_study, open_report, tmp_path):
    page = open_report(rewrite_report(grid_study, tmp_path), PHONE_SIZE)
    claims = pd.read_csv(tmp_path / "results/claims.csv").query("verdict != 'not tested'")
    holding_count = (claims["verdict"] == "holds").sum()
    assert page.read_text("#claims h2").endswith(f"{holding_count} of 6 hold")
    rows = page.evaluate_expression(
        "#claims tbody tr", "[...element.cells].map(cell => cell.innerText)"
    )
    for row, claim in zip(rows, claims.itertuples(), strict=True):
        _, verdict, published, value, reason = row
        assert (verdict.lower(), published, value) == (
            claim.verdict,
            claim.published_text,
            claim.value_text,
        )
        assert reason.startswith(claim.reason)
        assert ("Caveat: " in reason) == pd.notna(claim.caveat)
    assert set(
        page.evaluate_expression("#claims .condition", "element.getClientRects().length")
    ) == {1}
    assert "0 < 𝑙, ℎ < 1" in page.read_texts("#claims .condition")
    assert list_clipped_elements(page) == []
    captions = page.evaluate_expression(".scenario figcaption", "element.textContent")
    assert sum("Figure 2" in caption for caption in captions) == 2
    assert "Histograms of all 121 cells" in page.read_texts("summary")
    assert page.count_elements(".map td") == 121
    # The measures are split between several tables, each with every cell.
    assert set(page.evaluate_expression(".scenario tbody", "element.rows.length")) == {121}


def test_an_edited_model_is_not_called_the_papers(grid_study, open_report, tmp_path):
    page = open_report(rewrite_report(grid_study, tmp_path, is_shipped_model=False))
    assert "was edited" in page.read_text("#introduction .warning")
    assert "are the paper's" not in page.read_text("p")
    assert page.count_elements("#claims") == 0


@pytest.mark.parametrize(("scenario_count", "max_bytes"), [(5, 15e6), (20, 30e6)])
def test_size(grid_study, open_report, tmp_path, scenario_count, max_bytes):
    report_path = rewrite_report(grid_study, tmp_path, scenario_count)
    assert report_path.stat().st_size < max_bytes
    page = open_report(report_path)
    assert count_visible(page, ".card") == 5
    page.click_element("nav a[href='#explorer']")
    page.driver.save_screenshot(tmp_path / "grids.png")
    assert page.is_uncovered(".card:not([hidden]) :is(h3, .cell-value)")
    assert page.count_elements("a.external") == 0


def test_a_download_beyond_the_size_limit_links_to_its_file(
    grid_study, open_report, tmp_path, monkeypatch
):
    monkeypatch.setattr(result_files, "MAX_REPORT_BYTES", 0)
    page = open_report(rewrite_report(grid_study, tmp_path))
    assert page.count_elements("a[download]:not(.external, [href^='data:'])") == 0
    assert (
        tmp_path / "results" / page.find_element("a.external").get_dom_attribute("href")
    ).is_file()
