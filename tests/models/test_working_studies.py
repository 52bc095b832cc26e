"""Studies as scientists write them, from files alone, on simulated data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import inference


@pytest.fixture
def summary_of(tmp_path):
    def run(text, **tables):
        for name, columns in tables.items():
            pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
        (tmp_path / "study.yaml").write_text(text)
        study = inference.load(tmp_path / "study.yaml")
        summary = pd.concat([study.compute(name).summary for name in study.outputs]).fillna({"of": ""})
        assert set(summary.status) <= {"ok", "boundary"}, summary[summary.status != "ok"].note.unique()
        return summary.set_index(["output", "of", "quantity"]).value

    return run


def recovers(found, **truth):
    return all(
        abs(found["fit", name, "estimate"] - value) < 3.5 * found["fit", name, "error"]
        for name, value in truth.items()
    )


def test_stacked_on_off_runs(summary_of):
    rng = np.random.default_rng(0)
    hours, alpha, background = rng.uniform(0.3, 0.6, 20), rng.uniform(0.1, 0.3, 20), rng.uniform(5, 15, 20)
    runs = {"run": np.arange(23523, 23543), "hours": hours, "alpha": alpha}
    runs |= {"n_on": rng.poisson(6 * hours + background), "n_off": rng.poisson(background / alpha)}
    found = summary_of(
        """
        data: {runs: {file: runs.csv}}
        parameters: {rate: {min: 0}, b: {min: 0, index: run}}
        model:
          n_on: poisson(rate * hours + b[run])
          n_off: poisson(b[run] / alpha)
        outputs:
          fit: {kind: estimate}
          source: {kind: test, h0: {rate: 0}, precision: 0.1}
          range: {kind: interval, of: rate, method: profile}
        """,
        runs=runs,
    )
    assert recovers(found, rate=6, **{"b[23523]": background[0]})
    assert found["range", "rate", "lower"] < 6 < found["range", "rate", "upper"]
    assert found["source", "", "z"] == pytest.approx(found["source", "", "signed_root"], abs=0.2)


def test_binned_search_with_systematics(summary_of):
    rng = np.random.default_rng(1)
    mass = np.r_[100 + rng.exponential(30, 4000), rng.normal(125, 2, 90)]
    found = summary_of(
        """
        data:
          events: {file: events.csv}
          n: {histogram: mass, bins: 40, range: [100, 160]}
          efficiency_measured: 0.9
          shift_measured: 0
        parameters:
          s: {min: 0}
          m: {min: 110, max: 150}
          b: {min: 0}
          slope: {min: 0}
          efficiency:
          shift:
        define:
          peak: binned(normal(m, 2 * exp(0.1 * shift)), n.edges)
        model:
          n: poisson(s * efficiency * peak + b * binned(exponential(scale=slope), n.edges - 100))
          efficiency_measured: normal(efficiency, 0.05)
          shift_measured: normal(shift, 1)
        outputs:
          fit: {kind: estimate}
          excess: {kind: test, h0: {s: 0}, precision: 0.2}
        """,
        events={"mass": mass[mass < 160]},
    )
    assert recovers(found, s=100, m=125, b=4000, slope=30)
    assert 3 < found["excess", "", "trials_factor"] < 60


def test_lifetime_in_a_window(summary_of):
    rng = np.random.default_rng(2)
    t = np.r_[rng.exponential(2.2, 3000), rng.uniform(0, 15, 400)]
    found = summary_of(
        """
        data: {decays: {file: decays.csv, where: t > 0.5 and t < 12}}
        parameters: {tau: {min: 0}, muons: {min: 0}, noise: {min: 0}}
        model:
          t: extended(muons, truncated(exponential(scale=tau), 0.5, 12), noise, uniform(0.5, 12))
        outputs:
          fit: {kind: estimate}
          quality: {kind: goodness_of_fit, toys: 200}
        """,
        decays={"t": t},
    )
    assert recovers(
        found, tau=2.2, muons=3000 * np.diff(stats.expon.cdf([0.5, 12], scale=2.2))[0], noise=400 * 11.5 / 15
    )
    assert found["quality", "", "p"] > 0.01


def test_supernovae_with_a_covariance(summary_of, tmp_path):
    rng = np.random.default_rng(3)
    z = np.sort(rng.uniform(0.02, 1.4, 120))
    distance = [
        (1 + top) * integrate.quad(lambda u: (0.3 * (1 + u) ** 3 + 0.7) ** -0.5, 0, top)[0] for top in z
    ]
    cov = 0.12**2 * np.eye(120) + 0.03**2 * np.exp(-np.abs(z[:, None] - z) / 0.3)
    np.savetxt(tmp_path / "cov.txt", cov)
    found = summary_of(
        """
        data:
          supernovae: {file: supernovae.csv, where: z > 0.05}
          cov: {matrix: cov.txt, rows: supernovae}
        parameters: {omega: {min: 0, max: 1}, offset: }
        define:
          E: sqrt(omega * (1 + u)^3 + 1 - omega)
        model:
          mag: mvnormal(offset + 5 * log10((1 + z) * integral(1 / E, u, 0, z)), cov)
        outputs:
          fit: {kind: estimate}
        """,
        supernovae={"z": z, "mag": rng.multivariate_normal(43.2 + 5 * np.log10(distance), cov)},
    )
    assert recovers(found, omega=0.3, offset=43.2)
