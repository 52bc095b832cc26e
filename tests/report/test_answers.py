# ruff: noqa: C408
import math

import pytest

from inference.outputs.registry import KINDS, wording_of
from inference.report import attention
from inference.report.outputs import gather
from inference.report.sentences import answers

# For each: the kind, its options, its lines, and what the answer must say.
CASES = [
    ("estimate", {}, [dict(of="s", estimate=126.14, error=16.94)], "signal (s) = 126 ± 17 counts."),
    ("estimate", {}, [dict(of="b", estimate=0.0, error=None, status="boundary")], "b = 0 (boundary)."),
    ("estimate", {}, [dict(of="b", estimate=None, status="unidentified")], "do not determine b."),
    ("fisher", {}, [dict(of="s", error=2.345, truth={"s": 5})], "is 2.3 counts when s = 5."),
    ("interval", {}, [dict(of="s", level=0.9, lower=99.12, upper=155.01)], "from 99.1 to 155.0 counts."),
    (
        "interval",
        {"side": "upper"},
        [dict(of="b", level=0.9, lower=0, upper=2.3026)],
        "upper limit on b is 2.30.",
    ),
    (
        "interval",
        {"side": "lower"},
        [dict(of="b", level=0.9, lower=1.5, upper=math.inf)],
        "lower limit on b is 1.5",
    ),
    ("interval", {}, [dict(of="b", level=0.9, lower=None, upper=None, status="empty")], "for b is empty."),
    (
        "interval",
        {},
        [dict(of="b", level=0.9, method="hdi", piece=i, lower=3 * i, upper=3 * i + 1) for i in (1, 2)],
        "narrowest credible interval for b runs from 3 to 4 and from 6 to 7.",
    ),
    (
        "interval",
        {},
        [dict(of="b", level=0.95, method="cls", upper=4, expected=3, expected_m1=2, expected_p1=5)],
        "95% CLs upper limit on b is 4. With no signal, the median limit would be 3 (68% band: 2 to 5).",
    ),
    ("region", {}, [dict(of="s,b", level=0.68, area=12.345)], "68% region for s and b has an area of 12.3."),
    (
        "test",
        {"h0": {"s": 0.0}, "alpha": 0.05},
        [dict(p=0.0149, z=2.173, reject=1)],
        "The hypothesis s = 0 is rejected at alpha = 0.05: the p-value is 0.0149, or 2.17 sigma.",
    ),
    ("test", {"h0": "quiet", "alpha": 0.05}, [dict(p=0.6, z=0, reject=0)], "“quiet” is not rejected"),
    (
        "test",
        {"h0": "quiet", "alpha": 1e-7},
        [dict(p=1e-4, reject=None, status="imprecise")],
        "not be decided",
    ),
    (
        "test",
        {"threshold": 8.0},
        [dict(p=0.04, statistic=9, reject=1)],
        "statistic of 9 against a threshold of 8",
    ),
    (
        "test",
        {},
        [dict(p=0.01, reject=1, p_local=4e-4, z_local=3.35, trials_factor=25)],
        "trials factor is 25.",
    ),
    (
        "adjust",
        {},
        [dict(of="first", p_adjusted=0.12, reject=0)],
        "“first” does not reject: adjusted p = 0.120",
    ),
    ("goodness_of_fit", {}, [dict(p=0.00125, statistic=23.77, dof=7)], "poorly: p = 0.00125"),
    ("goodness_of_fit", {}, [dict(p=0.3, statistic=0.5, dof=None)], "finds no misfit"),
    ("posterior", {}, [dict(of="s", mean=127.1, sd=16.97, q05=99.8, q95=155.6)], "between 100 and 156."),
    (
        "compare",
        {},
        [dict(of="full/quiet", log_bayes_factor=-math.log(20)), dict(of="quiet", probability=20 / 21)],
        "favour “quiet” over “full” by a Bayes factor of 20.0. The most probable hypothesis is “quiet”",
    ),
    ("compare", {}, [dict(of="full/quiet", log_bayes_factor=1000 * math.log(10))], "10¹⁰⁰⁰"),
    (
        "compare",
        {},
        [
            dict(of="full/quiet", log_bayes_factor=(math.log(94.8), 0.02)),
            dict(of="full", probability=1 - 1e-12),
        ],
        "factor of 95. The most probable hypothesis is “full”, with probability above 0.999999.",
    ),
    (
        "compare",
        {"method": "loo"},
        [dict(of="full/quiet", elpd_difference=7.43, elpd_difference_se=4.0)],
        "“full” predicts left-out observations better than “quiet”",
    ),
    ("predictive", {}, [dict(of="peak", p=0.995), dict(elpd_loo=-30.71)], "“peak” is unusual"),
    (
        "power",
        {},
        [
            *(dict(power=p, truth={"s": s, "b": 3}) for s, p in enumerate((0.05, 0.85, 0.99))),
            dict(size=0.048),
        ],
        "from 5.00% when s = 0 to 99.0% when s = 2. Of the truths tried, the first to reach 80% gives 85.0%",
    ),
    ("power", {"solve": {"for": "data.n", "power": 0.8}}, [dict(required=64)], "80% needs n = 64."),
    (
        "power",
        {"solve": {"for": "truth.s", "power": 0.8}},
        [dict(required=12.5, truth={"b": -2.5})],
        "needs signal (s) = 12.5 counts when b = \N{MINUS SIGN}2.5.",
    ),
    ("roc", {}, [dict(of="first", auc=0.9123)], "curve of “first” is 0.912."),
    (
        "coverage",
        {},
        [dict(of="wald", level=0.95, coverage=c, truth={"s": s}) for s, c in ((1, 0.63), (9, 0.94))],
        "at worst 63.0% of experiments when s = 1, short of a stated 95%.",
    ),
    (
        "recovery",
        {},
        [dict(of="s", bias=0.123, sd=2.34, pull_sd=1.01)],
        "bias of 0.1 counts and a spread of 2.3",
    ),
    ("calibration", {}, [dict(of="s", p=1e-5), dict(of="b", p=0.4)], "is miscalibrated"),
    (
        "test",
        {"h0": {"s": 1}, "alpha": 0.05},
        [dict(cls=0.01, reject=1)],
        "s = 1 is excluded at 95% confidence: CLs is 0.01",
    ),
    ("scan", {}, [dict(of="s", estimate=3.0)], "of signal (s) is highest at 3 counts."),
    (
        "impacts",
        {},
        [dict(of="b", estimate=2.0, error=0.5, error_statistical=0.4, error_systematic=0.3)],
        "b = 2.00 ± 0.40 (stat.) ± 0.30 (syst.).",
    ),
    (
        "yields",
        {},
        [dict(of="SR.total", prefit=10.0, prefit_error=2.0, postfit=11.2, postfit_error=1.5, observed=12)],
        "SR.total is 10.0 ± 2.0 before the fit, and 11.2 ± 1.5 after it; 12 are observed.",
    ),
    ("terms", {}, [dict(of="wool:tension", p=0.021)], "the p-value is 0.0210 for wool:tension."),
    (
        "predict",
        {},
        [dict(of="y", level=0.9, mean=5.123, lower=4.1, upper=6.1, prediction_lower=1, prediction_upper=9)],
        "The mean of y is 5.12 (90%: 4.10 to 6.10). The 90% interval for a new value is 1 to 9.",
    ),
    ("simulate", {}, [dict(toys=3)], "simulated data sets"),
]


@pytest.mark.parametrize(("kind", "options", "lines", "expected"), CASES)
def test_each_kind_is_put_into_words(stored, rows, kind, options, lines, expected):
    found = [row for line in lines for row in rows(**line)]
    (output,) = gather(stored(("out", kind, {}, found), outputs={"out": options}), wording_of)
    assert expected in " ".join(answers(output))


def test_the_cases_cover_every_kind():
    assert {case[0] for case in CASES} == set(KINDS)


@pytest.mark.parametrize(("kind", "options", "lines", "expected"), CASES)
def test_a_failed_output_claims_nothing(stored, rows, kind, options, lines, expected):
    found = [row for line in lines for row in rows(**line)]
    failed = [row for each in found for row in rows(of=each.of, status="failed", **{each.quantity: None})]
    (output,) = gather(stored(("out", kind, {}, failed), outputs={"out": options}), wording_of)
    assert answers(output) == ["There is no trustworthy answer."]


def test_options_of_the_first_sweep_point_are_not_claimed_for_the_others(stored, rows):
    points = [("out", "test", {"outputs.out.alpha": a}, rows(p=0.02, reject=a > 0.02)) for a in (0.05, 0.01)]
    (output,) = gather(stored(*points, outputs={"out": {"alpha": 0.05}}), wording_of)
    assert (
        answers(output)[1]
        == "With outputs.out.alpha = 0.01: The null hypothesis is not rejected: the p-value is 0.0200."
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (dict(p=0.06, p_asymptotic=0.045), "p = 0.0450 instead of 0.0600, and the opposite decision"),
        (dict(p=0.004, p_asymptotic=0.001), "p = 0.00100 instead of 0.00400."),
        (
            dict(of="s", lower=0, upper=2.44, lower_asymptotic=0, upper_asymptotic=1.35),
            "1.35 instead of 2.44",
        ),
        (dict(of="s", lower=1, upper=math.inf, upper_asymptotic=9), "9 instead of ∞"),
        (dict(p=0.0149, p_asymptotic=0.0132), ""),
        (dict(p=(0.051, 0.002), p_asymptotic=0.049), ""),
        (dict(p=(1e-4, 1e-4), p_asymptotic=1e-20, status="imprecise"), ""),
        (dict(of="s", lower=1, upper=math.inf, lower_asymptotic=1.01, upper_asymptotic=math.inf), ""),
    ],
)
def test_the_asymptotic_answer_is_faulted_only_where_it_misleads(stored, rows, line, expected):
    (output,) = gather(
        stored(("out", "test", {}, rows(**line)), outputs={"out": {"alpha": 0.05}}), wording_of
    )
    text = attention.misleading(output)
    assert expected in text if expected else not text


def test_a_posterior_that_leans_on_its_prior_is_pointed_out(stored, rows):
    found = [*rows(of="s", prior_sensitivity=0.2), *rows(of="b", prior_sensitivity=0.01)]
    (output,) = gather(stored(("out", "posterior", {}, found)), wording_of)
    assert attention.prior_matters(output) == "For s: Another prior would change the posterior."


def test_a_model_that_fits_poorly_is_pointed_out(stored, rows):
    found = [*rows(p=0.001, under="quiet"), *rows(p=0.4, under="full")]
    (output,) = gather(stored(("out", "goodness_of_fit", {}, found)), wording_of)
    (concern,) = attention.concerns(output)
    assert concern.startswith("Under quiet: The model that it tests fits poorly")


def test_an_interval_is_not_called_empty_because_its_asymptotic_form_is(stored, rows):
    found = [
        *rows(of="s", level=0.9, upper=0.3897, via="exact"),
        *rows(of="s", level=0.9, upper_asymptotic=None, status="empty", via="asymptotic"),
    ]
    (output,) = gather(stored(("out", "interval", {}, found)), wording_of)
    assert answers(output) == ["The 90% confidence upper limit on signal (s) is 0.3897 counts."]
    assert output.how == "interval, via exact"
    assert "no interval for s" in attention.misleading(output)
