"""The standard normal distribution function by basic ones, for a back end that has no code for it."""

from opdsl.model.terms import Term, fn

# For a >= 0, the tail is exp(-a * a / 2) * u * p(1 - 10 * u), with u = 1 / (a + 5). The polynomial p is the
# Chebyshev interpolant for a up to 40, and has a relative error of 2e-15. Its highest coefficient is first.
_COEFFICIENTS = (
    -1.300397652300086e-08,
    -4.8232984942172595e-08,
    6.09730130719443e-08,
    4.176232049981581e-07,
    -3.6223105634065177e-07,
    -2.764081203884648e-06,
    3.998712393824904e-06,
    1.6681928454255682e-05,
    -4.976998731462628e-05,
    -5.937685054946501e-05,
    0.0005449007929914484,
    -0.0007978690343059011,
    -0.0029933770144490663,
    0.02079506674524818,
    -0.06911863868760254,
    0.16502036617418145,
    -0.3135331566719624,
    0.4953056159698789,
    -0.6653825028900499,
    0.7691930497500633,
)


def normal_cdf(x: Term) -> Term:
    size = fn.where(x < 0, -x, x)
    inverse = 1 / (size + 5)
    place = fn.fma(-10, inverse, 1)
    ratio: Term | float = _COEFFICIENTS[0]
    for coefficient in _COEFFICIENTS[1:]:
        ratio = fn.fma(ratio, place, coefficient)
    tail = fn.exp(-0.5 * size * size) * (inverse * ratio)
    return fn.where(x < 0, tail, 1 - tail)
