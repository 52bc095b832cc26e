"""Each slip is refused with its cause and a remedy, and the forms next to it are accepted."""

import pytest

from inference.outputs.load import load_study
from inference.study.changes import parse_change

TEST = "outputs.t={kind: test, h0: {mu: 0}}"
VECTOR = "parameters.mu.size=3"
GROUPS = "data.site=[Oslo, Bern, Oslo]; parameters.mu.index=site; model.y=normal(mu[site], 1)"


def changes(text):
    return dict(map(parse_change, text.split("; ")))


SLIPS = {
    "titel=x": "`title`",
    "seed=1.5": "whole number",
    "outputs=remove": "`outputs` is missing",
    "model={}": "empty",
    "parameters=[mu]": "mapping",
    "parameters.mu.lower=0": "`min`",
    "parameters.mu=3": "mapping",
    "parameters.mu.integer=yes": "`true` or `false`",
    "parameters.mu.min=11": "not below",
    "parameters.mu.start=-1": "outside the limits",
    "parameters.mu.fixed=11": "outside the limits",
    "parameters.mu.start=[1, 2]": "single number",
    "parameters.mu.max=sigm": "`sigma`",
    "parameters.mu.max=y": "one number",
    "parameters.mu.max=2 * mu": "not data",
    "parameters.mu.ordered=true": "vector",
    "parameters.mu.size=0": "greater than or equal to 1",
    "parameters.mu.index=sgma": "`sigma`",
    "parameters.mu.integer=true; parameters.mu.fixed=1.5": "whole",
    f"{GROUPS}; parameters.mu.size=2": "`size` has no effect",
    "parameters.nu={}": "not used",
    "parameters.nu={}; priors.nu=normal(0, 1)": "not used",
    "parameters.sigma={}": "both `data` and `parameters`",
    "data={y: 1, sigma: 1, my-x: 2}": "`my_x`",
    "data.sigma=1,5": "not one number",
    "data.sigma=2024-01-05": "date",
    "data.sigma=": "no value",
    "data.sigma=sqrt(y - 2)": "row 1",
    "data.sigma=normal(0, 1)": "distribution",
    "data.sigma=sigma + 1": "itself",
    "data.sigma={fiel: a.csv}": "`file`",
    "data.sigma=planned": "no line in `model`",
    "data.sigm=2": "Did you mean `sigma`",
    "data.y=[]": "no values",
    "data.y=[1, null, 2]": "Value 2 is missing",
    "data.y=[1, .nan]": "Value 2 is missing",
    "data.y=[1, NA]": "is missing",
    "data.y=[[1, 2], [3]]": "row 2",
    "data.y[3]=1": "list of 3",
    "model.y=normal(mu, sigam)": "`sigma`",
    "model.y=nomral(mu, 1)": "`normal`",
    "model.y=normal(mu)": "wrong arguments",
    "model.y=density(mu * y)": "wrong arguments",
    "model.y=normal(mu, 0.1 * y)": "depends on `y` itself",
    "data.sigma=sqrt(y)": "depends on `y` itself",
    "model.yy=normal(mu, 1)": "Did you mean `y`",
    "define={d: y - 1}; model.d=normal(mu, 1)": "definition",
    "define={a: b, b: a}": "`a` -> `b` -> `a`",
    "define={e: mu * u}; model.y=normal(integral(e, u, 0, 1) + e, 1)": "`u` is not defined",
    "priors.nu=flat": "not a parameter",
    "priors.mu=flta": "`flat`",
    "priors.mu=flat()": "`flat` alone",
    "priors.mu=normal(mu, 1)": "itself",
    "model.mu=normal(0, 1); priors.mu=flat": "already serves",
    "hypotheses={null: {fix: {mu: 0}}}": "named `null`",
    "hypotheses={full: {}}": "unchanged study",
    "hypotheses.h={fix: {mu: -1}}": "outside the limits",
    "hypotheses.h={fix: {sigma: 1}}": "It is data",
    "hypotheses.h={range: {mu: [0, 20]}}": "outside the limits",
    "hypotheses.h={range: {mu: [2, 1]}}": "low end",
    "hypotheses.h={range: {mu: [0, 1]}, fix: {mu: 1}}": "also fixed",
    "hypotheses.h={model: {y: poisson(nu)}}": "`nu` is not defined",
    "hypotheses.h={model: {y: remove}}": "same observed data",
    "hypotheses.h={priors: {mu: remove}}": "to remove",
    f"{VECTOR}; hypotheses.h={{fix: {{'mu[3]': 1}}}}": "`mu[2]`",
    f"{GROUPS}; outputs.fit.of=mu[Olso]": "`mu[Oslo]`",
    "outputs.fti.of=mu": "`fit`",
    "outputs.fit.kind=estimat": "`estimate`",
    "outputs.fit.method=MLE": "`mle`",
    "outputs.fit.of=mue": "`mu`",
    "outputs.fit.of=[mu, mu]": "twice",
    "outputs.fit.under=none": "no hypothesis",
    "outputs.fit.toys=100": "bootstrap",
    "outputs={../x: {kind: estimate}}": "folder",
    "outputs={Summary.csv: {kind: estimate}}": "taken",
    "outputs.FIT={kind: estimate}": "case",
    "outputs.i={kind: interval, level: 95}": "`0.95` or `95%`",
    "outputs.i={kind: interval, level: 100%}": "between 0 and 1",
    "outputs.i={kind: interval, ess: 100}": "`ess` has no effect",
    "outputs.i={kind: interval, via: mcmc}": "`credible`",
    "outputs.i={kind: interval, method: hdi, via: toys}": "`neyman`",
    "outputs.i={kind: interval, method: hdi, side: upper}": "two sides",
    "outputs.i={kind: interval, method: profile, toys: 10}": "no toys",
    "outputs.i={kind: interval, method: cls, side: both}": "upper limit only",
    "outputs.i={kind: interval, statistic: sum(y)}": "`method: central`",
    "outputs.r={kind: region, of: mu}": "two quantities",
    "outputs.t={kind: test}": "`h0` is missing",
    "outputs.t={kind: test, h0: null}": "`null`",
    "outputs.t={kind: test, h0: full}": "same hypothesis",
    "outputs.t={kind: test, h0: {mu: -1}}": "outside the limits",
    f"{TEST}; outputs.t.alpha=0.01; outputs.t.threshold=3": "`alpha` has no effect",
    f"{TEST}; outputs.t.toys=100; outputs.t.precision=0.1": "`precision` has no effect",
    f"{TEST}; outputs.t.toys=100; outputs.t.via=asymptotic": "`toys` has no effect",
    f"{TEST}; outputs.t.statistic=likelihood_ration": "`likelihood_ratio`",
    f"{TEST}; outputs.t.statistic=sum(y) - mu": "parameter `mu`",
    f"{TEST}; outputs.t.statistic=sigma": "no observed data",
    "outputs.p={kind: power, test: fit}": "of kind `estimate`",
    f"{TEST}; outputs.p={{kind: power, test: tt}}": "Did you mean `t`",
    f"{TEST}; outputs.p={{kind: power, test: t, truth: {{mu: [1, 11]}}}}": "outside the limits",
    f"{TEST}; outputs.p={{kind: power, test: t, truth: {{mu: {{from: 0, to: 1, step: 3}}}}}}": "`steps`",
    f"{TEST}; outputs.p={{kind: power, test: t, solve: {{for: sigma, between: [1, 2]}}}}": "`data.sigma`",
    f"{TEST}; outputs.p={{kind: power, test: t, solve: {{for: truth.mu, betwen: [1, 2]}}}}": "`between`",
    f"{VECTOR}; outputs.s={{kind: simulate, truth: {{mu: [1, 2, 3]}}}}": "each of its elements",
    "outputs.b={kind: posterior, proposal: {mu: 'normal(mu, 1)'}}": "metropolis",
    "outputs.b={kind: posterior, via: metropolis, proposal: {mu: 'normal(m, 1)'}}": "`m` is not defined",
    "outputs.b={kind: predictive, statistics: {top: max(z)}}": "`z` is not defined",
    "outputs.b={kind: recovery, estimator: mean(y)}": "needs `of`",
    "sweep={data: {sigma: [1, 2]}}": "`data.sigma: ",
    "define={rate: mu}; hypotheses.h={define: {raet: 1}}": "Did you mean `rate`",
    "sweep={sigma: [1, 2]}": "`data.sigma`",
    "sweep={data.sigm: [1, 2]}": "Did you mean `sigma`",
    "sweep={data.sigma: [1, 1.0]}": "twice",
    "sweep={data.sigma: []}": "empty",
    "sweep={data.sigma: {from: 0, to: 1, steps: 3, log: true}}": "zero",
    "sweep={outputs.fit.kind: [fisher]}": "cannot be swept",
    "sweep={parameters.mu.start: [1, 20]}": "At parameters.mu.start = 20",
    "sweep={each: y}": "not a column",
    "sweep={data.sigma: [1, 2]}; data.sigma=3": "would undo",
    f"{TEST}; outputs.fit.sweep={{outputs.t.alpha: [0.1]}}": "does not depend",
}


@pytest.mark.parametrize(("slip", "says"), SLIPS.items())
def test_a_slip_is_named(base, refusal, slip, says):
    assert says in str(refusal(base, changes(slip)))


@pytest.mark.parametrize(
    "change",
    [
        "priors.mu=jeffreys",
        "priors.mu=log_uniform",
        "priors.mu=density(1 / mu^2)",
        "parameters.tau={min: 0}; priors={mu: half_normal(tau), tau: flat}",
        "parameters.k={}; priors.k=flat; define={d: k * mu}; outputs.fit.of=d",
        "define={shape: exp(-mu * y)}; model.y=density(shape, 0, 5)",
        "define={e: mu * u, f: 1 / e}; model.y=normal(integral(f, u, 1, 2), 1)",
        "model.y=normal(mu * arange(len(y)), 1)",
        "parameters.nu={}; hypotheses.h={model: {y: 'student_t(nu, mu, 1)'}}",
        "hypotheses.h={define: {d: 2 * mu}}; outputs.fit={kind: estimate, under: h, of: d}",
        "hypotheses.h={range: {mu: [1, inf]}}",
        f"{GROUPS}; outputs.t={{kind: test, h0: {{'mu[Oslo]': 0}}}}",
        f"{VECTOR}; parameters.mu.start=y; outputs.fit.of=mu[2]",
        "data.k=2; model.y=normal(k * mu, 1)",
    ],
)
def test_what_looks_like_a_slip_but_is_not(base, change):
    assert load_study(base, changes(change)).outputs["fit"].kind == "estimate"


def test_all_slips_come_at_once_each_with_its_line(write, refusal):
    path = write("""
        titel: Slips
        data:
          y: [1, 2]
          y: [3, 4]
          runs: [1,234, 2,345]
        parameters:
          mu: {minimum: 0}
          s: {min: 0, start: -1}
          spare:
        model:
          y: normal(mu + s, sigm)
        hypotheses:
          null: {fix: {mu: 0}}
        outputs:
          range: {kind: interval, level: 95, of: muu}
          reach: {kind: power, test: range}
        """)
    problems = refusal(path).problems
    assert [problem.line for problem in problems] == [1, 4, 5, 7, 8, 9, 11, 13, 15, 15, 16]
    assert {problem.file for problem in problems} == {str(path)}


def test_a_cut_formula_is_one_problem(write, refusal):
    path = write(
        "data: {y: 1}\nparameters: {mu: , s: }\nmodel: {y: normal(mu, s)}\noutputs: {a: {kind: estimate}}"
    )
    (problem,) = refusal(path).problems
    assert problem.line == 3 and "quote" in problem.remedy
