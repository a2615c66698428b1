"""Contrasts against SciPy's tests, and the tables of a dataset."""

import numpy as np
import pytest
from scipy import stats

from altruism.config.datasets import DatasetSettings
from altruism.lab.summary import describe_dataset
from altruism.statistics.contrasts import compare_samples, compute_contrasts
from altruism.statistics.sample import build_sample
from altruism.store.tables import read_csv


def compare_arrays(first, second, first_clusters=None, second_clusters=None):
    return compare_samples(
        build_sample(first, np.ones(len(first)), first_clusters),
        build_sample(second, np.ones(len(second)), second_clusters),
        np.random.default_rng(0),
    )


def get_interval(row, name="mean_difference"):
    return row[f"{name}_low"], row[f"{name}_high"]


@pytest.mark.parametrize("size", [6, 300])
def test_between_design_matches_scipy(size):
    first, second = np.random.default_rng(1).random((2, size))
    row, welch = compare_arrays(first, second), stats.ttest_ind(first, second, equal_var=False)
    exact = stats.ttest_ind(
        first, second, method=stats.PermutationMethod(rng=0) if size < 10 else None
    )
    assert row["design"] == "between"
    assert get_interval(row) == pytest.approx(welch.confidence_interval())
    assert row["p_value_unadjusted"] == pytest.approx(exact.pvalue, abs=0.02)


@pytest.mark.parametrize("size", [10, 300])
def test_within_design_matches_scipy(size):
    first, second = np.random.default_rng(1).random((2, size))
    row = compare_arrays(first, second, np.arange(size), np.arange(size))
    paired = stats.ttest_rel(first, second)
    exact = (
        stats.permutation_test([first - second], np.mean, permutation_type="samples")
        if size < 20
        else paired
    )
    assert row["design"] == "within"
    assert get_interval(row) == pytest.approx(paired.confidence_interval())
    assert row["p_value_unadjusted"] == pytest.approx(exact.pvalue, abs=0.02)


def test_sessions_are_permuted_whole():
    """Three sessions against three have 20 assignments, of which two are this extreme."""
    sessions = np.repeat(np.arange(3), 50)
    row = compare_arrays(0.8 + sessions / 50, sessions / 50, sessions, sessions + 3)
    assert row["p_value_unadjusted"] == pytest.approx(2 / 20, abs=0.01)


def test_distribution_test_detects_a_difference_in_spread():
    row = compare_arrays(np.tile([0.0, 1.0], 20), np.tile([0.4, 0.6], 20))
    assert row["p_value_unadjusted"] == 1
    assert row["distribution_p_value_unadjusted"] < 0.01


def test_attrition_separates_the_paired_difference_from_the_mean_difference():
    """The 30 subjects who stay give 0.1 more, and the 30 who leave were the generous ones."""
    before = np.r_[np.linspace(0.1, 0.3, 30), np.full(30, 0.4)]
    after = before[:30] + np.tile([0.05, 0.15], 15)
    row = compare_arrays(after, before, np.arange(30), np.arange(60))
    assert (row["design"], row["shared_cluster_count"]) == ("mixed", 30)
    assert (row["mean_difference"], row["p_value_unadjusted"]) == pytest.approx((0, 1))
    paired = stats.ttest_rel(after, before[:30])
    assert row["paired_difference"] == pytest.approx(0.1)
    assert get_interval(row, "paired_difference") == pytest.approx(paired.confidence_interval())
    assert row["paired_p_value_unadjusted"] == pytest.approx(paired.pvalue, rel=1e-6, abs=0)


def test_mixed_design_does_not_reject_equal_distributions():
    """The subjects who stay give more than before, yet the two histograms are the same."""
    before = np.repeat([0.1, 0.5], 20)
    after = np.repeat([0.1, 0.5], 10)
    row = compare_arrays(after, before, np.arange(20), np.arange(40))
    assert (row["wasserstein"], row["distribution_p_value_unadjusted"]) == pytest.approx((0, 1))
    assert row["paired_p_value_unadjusted"] < 0.001


def test_mixed_design_detects_a_difference_in_spread():
    row = compare_arrays(
        np.tile([0.0, 1.0], 20), np.tile([0.4, 0.6], 20), np.arange(40), np.arange(20, 60)
    )
    assert row["p_value_unadjusted"] == pytest.approx(1)
    assert row["distribution_p_value_unadjusted"] < 0.01


def test_mixed_design_rejects_exactly_when_the_interval_excludes_zero():
    rng, outcomes = np.random.default_rng(0), set()
    for effect in np.linspace(0, 0.3, 40):
        habits = np.sort(rng.random(24)) / 2
        row = compare_arrays(
            habits[:12] + effect + rng.random(12) / 10, habits, np.arange(12), np.arange(24)
        )
        for name, prefix in (("mean_difference", ""), ("paired_difference", "paired_")):
            low, high = get_interval(row, name)
            is_rejected = row[f"{prefix}p_value_unadjusted"] < 0.05
            assert is_rejected == (not low <= 0 <= high)
            outcomes.add(is_rejected)
    assert outcomes == {False, True}


def test_only_the_pairs_with_a_paired_test_count_in_its_correction():
    rng = np.random.default_rng(0)
    clusters = {"a": np.arange(9), "b": np.arange(9), "c": np.arange(9, 18)}
    table = compute_contrasts(
        {name: build_sample(rng.random(9), np.ones(9), ids) for name, ids in clusters.items()}, 0
    )
    assert table["paired_p_value"].isna().tolist() == [False, True, True]
    assert table["paired_p_value"][0] == table["paired_p_value_unadjusted"][0]


def describe_file(directory, content, **settings):
    (directory / "lab.csv").write_text(content)
    paths = {
        f"{name}_path": directory / f"{name}.csv" for name in ("summary", "histogram", "contrasts")
    }
    settings = DatasetSettings(
        path=str(directory / "lab.csv"), donation="gave", endowment=10, **settings
    )
    describe_dataset("lab", settings, 0, **paths)
    return paths


def test_treatment_labels_stay_text_in_every_table(tmp_path):
    labels = ["007", "1.1", "1.10", "=1+1", "NA"]
    rows = [
        f"{label},{index * 2 + step % 2}\n"
        for index, label in enumerate(labels)
        for step in range(12)
    ]
    paths = describe_file(tmp_path, "arm,gave\n" + "".join(rows), by="arm")
    for name in ("summary_path", "histogram_path"):
        assert read_csv(paths[name])["treatment"].unique().tolist() == labels
    contrasts = read_csv(paths["contrasts_path"])
    assert contrasts["reference"].unique().tolist() == labels[:-1]
    assert contrasts["mean_difference"][:4].tolist() == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert contrasts["p_value"].min() == pytest.approx(10 * contrasts["p_value_unadjusted"].min())
    assert not any(",=" in path.read_text() for path in paths.values())


def test_one_cluster_gives_blank_intervals(tmp_path):
    content = "arm,gave\na,1\na,2\nb,5\nb,7\n"
    paths = describe_file(tmp_path, content, by="arm", cluster_column="arm")
    assert read_csv(paths["summary_path"]).filter(regex="_low|_high|sampling").isna().all(axis=None)
    contrast = read_csv(paths["contrasts_path"]).iloc[0]
    assert (contrast["p_value"], np.isnan(contrast["mean_difference_low"])) == (1, True)
