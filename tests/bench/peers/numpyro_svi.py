"""MODEL DATA: a mean-field fit by Adam at a falling rate, in one compiled loop. Prints the bound."""

import sys
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import distributions, infer
from numpyro.infer.autoguide import AutoNormal

STEPS, FINAL_DRAWS = 4000, {"horseshoe": 2000, "nmf": 16}
POSITIVE = distributions.constraints.positive


def horseshoe(data: Any) -> None:
    x, y = data["X"], data["y"]
    intercept, noise = numpyro.param("intercept", y.mean()), numpyro.param("noise", 1.0, constraint=POSITIVE)
    overall = numpyro.sample("overall", distributions.HalfCauchy(noise / np.sqrt(len(y))))
    local = numpyro.sample("local", distributions.HalfCauchy(np.ones(x.shape[1])).to_event())
    slope = numpyro.sample("slope", distributions.Normal(0, overall * local / x.std(0)).to_event())
    numpyro.sample("y", distributions.StudentT(4, intercept + x @ slope, noise).to_event(), obs=y)


def nmf(data: Any) -> None:
    rows, columns = data["Y"].shape
    level = numpyro.param("level", 1.0, constraint=POSITIVE)
    weight = numpyro.sample("weight", distributions.Gamma(1, 1).expand((rows, 5)).to_event())
    part = numpyro.sample("part", distributions.Gamma(0.5, 0.5 / level).expand((5, columns)).to_event())
    numpyro.sample("Y", distributions.Poisson(weight @ part).to_event(), obs=data["Y"])


def main() -> None:
    model, data = {"horseshoe": horseshoe, "nmf": nmf}[sys.argv[1]], dict(np.load(sys.argv[2]))
    guide = AutoNormal(model)
    adam = numpyro.optim.Adam(lambda step: 0.1 * 0.01 ** (step / STEPS), b2=0.99)
    fitted = infer.SVI(model, guide, adam, infer.Trace_ELBO(), data=data).run(
        jax.random.key(0), STEPS, progress_bar=False
    )
    bound = infer.Trace_ELBO(FINAL_DRAWS[sys.argv[1]], vectorize_particles=False)
    print(
        -float(
            jax.jit(lambda params: bound.loss(jax.random.key(1), params, model, guide, data))(fitted.params)
        )
    )


if __name__ == "__main__":
    main()
