"""The density and both tails of each shape at x, from their definitions, in arbitrary precision."""

from mpmath import mp, mpf

# Of continued fractions and series, which is plenty unless a large shape has its peak at x.
TERMS = 60


def normal(x, mu, sigma):
    z = (x - mu) / sigma
    return mp.npdf(z) / sigma, mp.ncdf(z), mp.ncdf(-z)


def two_normals(x, mu, sigma, weight):
    both = zip(normal(x, mu, sigma), normal(x, -mu, 1), strict=True)
    return [(first + weight * second) / (1 + weight) for first, second in both]


def lognormal(x, mu, sigma):
    density, *tails = normal(mp.log(x), mu, sigma)
    return density / x, *tails


def half_normal(x, sigma):
    density, _, upper = normal(x, 0, sigma)
    return 2 * density, mp.erf(x / sigma / mp.sqrt(2)), 2 * upper


def cauchy(x, mu, scale):
    z = (x - mu) / scale
    return 1 / (mp.pi * scale * (1 + z * z)), mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi


def half_cauchy(x, scale):
    density, _, upper = cauchy(x, 0, scale)
    return 2 * density, 1 - 2 * upper, 2 * upper


def symmetric(density, tail, z):
    return (density, tail, 1 - tail) if z < 0 else (density, 1 - tail, tail)


def laplace(x, mu, scale):
    tail = mp.exp(-abs(x - mu) / scale) / 2
    return symmetric(tail / scale, tail, x - mu)


def incomplete_beta(a, b, x):
    """Both tails, by the continued fraction of DLMF 8.17.22 on the side where it converges soon."""
    if x > (a + 1) / (a + b + 2):
        return incomplete_beta(b, a, 1 - x)[::-1]
    rest = mpf(1)
    for m in range(TERMS, -1, -1):
        rest = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * rest)
        rest = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m) * rest) if m else rest
    lower = x**a * (1 - x) ** b / (a * mp.beta(a, b) * rest)
    return lower, 1 - lower


def student_t(x, nu, mu, sigma):
    z = (x - mu) / sigma
    density = (1 + z * z / nu) ** (-(nu + 1) / 2) / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5) * sigma)
    return symmetric(density, incomplete_beta(nu / 2, mpf(0.5), nu / (nu + z * z))[0] / 2, z)


def beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), *incomplete_beta(a, b, x)


def gamma(x, k, rate):
    t = rate * x
    front = t**k * mp.exp(-t) * mp.rgamma(k)
    if t < k + 20:
        lower = front / k * mp.hyp1f1(1, k + 1, t, maxterms=20 * TERMS)
        return front / x, lower, 1 - lower
    # Legendre's continued fraction, DLMF 8.9.2.
    rest = mpf(0)
    for i in range(TERMS, 0, -1):
        rest = i * (k - i) / (t + 2 * i + 1 - k + rest)
    upper = front / (t + 1 - k + rest)
    return front / x, 1 - upper, upper


def inverse_gamma(x, k, scale):
    density, lower, upper = gamma(1 / x, k, scale)
    return density / x**2, upper, lower


def weibull(x, k, scale):
    # Further out, the exponent alone would fill the memory.
    hazard = min((x / scale) ** k, mpf(10) ** 400)
    return k / x * hazard * mp.exp(-hazard), -mp.expm1(-hazard), mp.exp(-hazard)


def power_law(x, index, low, high):
    first, here, last = (mpf(end) ** (1 - index) / (1 - index) for end in (low, x, high))
    return x**-index / (last - first), (here - first) / (last - first), (last - here) / (last - first)


def crystal_ball(x, mu, sigma, alpha, n):
    z, root = (x - mu) / sigma, mp.sqrt(2 * mp.pi)
    tail, core = n / alpha / (n - 1) * mp.exp(-(alpha**2) / 2), root * mp.ncdf(alpha)
    if z < -alpha:
        base = 1 - alpha / n * (z + alpha)
        height, lower = mp.exp(-(alpha**2) / 2) * base**-n, tail * base ** (1 - n)
        upper = tail - lower + core
    else:
        height, upper = mp.exp(-z * z / 2), root * mp.ncdf(-z)
        lower = tail + root * (mp.ncdf(z) - mp.ncdf(-alpha))
    return height / sigma / (tail + core), lower / (tail + core), upper / (tail + core)


def poisson(x, mean):
    return mean**x * mp.exp(-mean) / mp.factorial(x), *gamma(mean, x + 1, 1)[:0:-1]


def binomial(x, n, p):
    return mp.binomial(n, x) * p**x * (1 - p) ** (n - x), *incomplete_beta(x + 1, n - x, p)[::-1]


def negative_binomial(x, mean, k):
    p = mean / (mean + k)
    return mp.binomial(x + k - 1, x) * p**x * (1 - p) ** k, *incomplete_beta(x + 1, k, p)[::-1]
