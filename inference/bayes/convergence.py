"""What to say of a set of chains: whether they can be trusted, what to do if not, and how they were run."""

import numpy as np

from inference.bayes.sample import PosteriorRequest, PosteriorSample
from inference.numerics.sampling.hamiltonian import hmc
from inference.numerics.sampling.nuts import nuts
from inference.numerics.sampling.sampler import Sampler
from inference.verdicts import Verdict

# The threshold of Vehtari et al. (2021).
LEAST_ESS = 100
# Each half of a chain needs two pairs of lags for its autocorrelation to be summed.
FEWEST_DRAWS = 8
# A share of the trajectories. It is not zero, since thousands of them meet a few even in a sound posterior.
MOST_DIVERGENT = 0.004
MOST_NAMED = 4


def convergence_verdict(posterior: PosteriorSample, request: PosteriorRequest, need: float) -> Verdict:
    """By R-hat, ESS and divergences. `need` is how many times as many draws are still wanted."""
    assert posterior.chains
    diagnostics, run, target = posterior.chains.diagnostics, posterior.chains.run, posterior.target
    r_hat, least = diagnostics.r_hat, diagnostics.least_ess
    reported = [-1 if quantity.element is None else quantity.element for quantity in posterior.quantities]
    others = np.setdiff1d(target.columns, reported).tolist()
    names = [*(q.name for q in posterior.quantities), *(target.model.layout.names[c] for c in others)]
    elements = np.array([*reported, *others], int)
    sizes = np.nan_to_num(np.fmin(diagnostics.ess_bulk, diagnostics.ess_tail), nan=np.inf)
    worst_first = np.argsort(-np.nan_to_num(r_hat), kind="stable")
    unmixed = worst_first[((r_hat > request.r_hat) | (sizes < LEAST_ESS))[worst_first]]
    loose = [
        names[i] for i in unmixed[:MOST_NAMED] if elements[i] >= 0 and target.prior.improper[elements[i]]
    ]
    if request.proposal:
        rate = run.acceptance.mean()
        remedy = f"The proposal is accepted {rate:.0%} of the time; aim for 20% to 60%, or drop it."
    elif request.draws or request.warmup is not None:
        remedy = "Raise `draws` and `warmup`, or leave them out."
    elif posterior.chains.iterations < request.ess:
        remedy = "The budget ran out first: raise `budget`."
    elif loose:
        remedy = f"The posterior may be improper, as the prior is: give {listed(loose)} a proper prior."
    else:
        remedy = (
            "Raise `budget`, give these more informative priors, or rewrite the model in parameters that the "
            "data determine."
        )
    frozen = target.smooth and np.all(run.x[-1] == run.x[0], axis=1).all()
    # R-hat is NaN for what never changes. A definition or an integer may be constant, but no other parameter.
    must_vary = np.isin(elements, target.columns[: target.smooth])
    if frozen:
        return Verdict("not_converged", f"The chains never moved. {remedy}")
    if len(run.x) < FEWEST_DRAWS or np.isnan(r_hat[must_vary]).any():
        return Verdict("not_converged", f"The draws are too few, or too alike, to be judged. {remedy}")
    if len(unmixed):
        return Verdict(
            "not_converged",
            f"The chains have not converged in {listed([names[i] for i in unmixed])}: R-hat is "
            f"{r_hat[unmixed[0]]:.3f} (it should be under {request.r_hat}), and the least effective "
            f"sample size is {least:.0f}. {remedy}",
        )
    if (diverged := posterior.chains.divergences / posterior.chains.iterations) > MOST_DIVERGENT:
        return Verdict(
            "not_converged",
            f"{diverged:.1%} of the trajectories diverged, mostly where {where_divergent(posterior)}, so the "
            "chains may have missed a narrow part of the posterior. Keep away from there with the priors, or "
            "rewrite the model's parameters.",
        )
    if need > 1 and not request.draws:
        return Verdict("imprecise", f"The budget ran out at an effective sample size of {least:.0f}.")
    return Verdict()


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(f"`{name}`" for name in names[:MOST_NAMED]) + more


def where_divergent(posterior: PosteriorSample) -> str:
    """The parameters whose ranks are furthest from even in the draws that diverged, and on which side."""
    assert posterior.chains
    run, columns = posterior.chains.run, posterior.target.columns
    divergent, draws = run.divergent.ravel(), (run.x[..., column].ravel() for column in columns)
    lean = np.array([np.searchsorted(np.sort(x), x[divergent]).mean() / len(x) - 0.5 for x in draws])
    worst = np.argsort(-np.abs(lean), kind="stable")[:MOST_NAMED]
    names = posterior.target.model.layout.names
    return " and ".join(
        f"`{names[columns[i]]}` is {'high' if lean[i] > 0 else 'low'}"
        for i in worst
        if abs(lean[i]) >= 0.7 * abs(lean[worst[0]])
    )


def describe(posterior: PosteriorSample, sampler: Sampler, tempered: bool, warmup: int) -> str:
    """The methods paragraph."""
    assert posterior.chains
    draws, chains, _ = posterior.chains.run.x.shape
    if sampler.own:
        kernel = "the Metropolis-Hastings algorithm with the given proposal (Hastings 1970)"
    elif sampler.kernel is hmc and sampler.smooth:
        kernel = (
            "Hamiltonian Monte Carlo (Neal 2011), with the step, the trajectory length and the mass matrix "
            "tuned"
        )
    elif sampler.kernel is nuts and sampler.smooth:
        kernel = "the No-U-Turn sampler (Hoffman and Gelman 2014), with the step and the mass matrix tuned"
    else:
        kernel = "random-walk Metropolis steps (Metropolis et al. 1953), with their covariance tuned"
    thinned = f", one in {posterior.chains.thin} being kept," if posterior.chains.thin > 1 else ""
    sentences = [
        f"The posterior was sampled by {kernel}.",
        "The chains started from the particles of a tempered sequential Monte Carlo run (Del Moral et al. "
        "2006)."
        if tempered
        else "The chains started from dispersed points, after a search for modes.",
        "Each iteration also proposed a jump from a fitted mixture, which weights the modes."
        * bool(sampler.mixture),
        "Whole numbers moved by Metropolis steps." * bool(len(sampler.spans) and sampler.kernel),
        "Hierarchies were rescaled by their conditional distributions (Kleppe 2019)."
        * bool(posterior.target.space.shifted),
        f"Each of {chains} chains gave {draws} draws{thinned} after {warmup} iterations of warm-up.",
        "Summaries and diagnostics are from running sums over all the draws, kept or not."
        * bool(posterior.chains.running),
        "Convergence was judged by rank-normalised R-hat and by bulk and tail effective sample sizes "
        "(Vehtari et al. 2021), and Monte Carlo errors are from batch means.",
    ]
    return " ".join(filter(None, sentences))
