"""ROWS POINTS: fits sparse regression in float64, and prints the bound."""

import sys
from typing import Any

import gpytorch
import numpy as np
import torch


class Sparse(gpytorch.models.ExactGP):  # type: ignore[misc]
    def __init__(self, x: Any, y: Any, points: int) -> None:
        likelihood = gpytorch.likelihoods.GaussianLikelihood()
        super().__init__(x, y, likelihood)
        smooth = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=x.shape[1]))
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.InducingPointKernel(smooth, x[:points].clone(), likelihood)

    def forward(self, x: Any) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def main() -> None:
    torch.set_default_dtype(torch.float64)
    rows = np.load(sys.argv[1])
    x, y = torch.from_numpy(rows["x"]), torch.from_numpy(rows["y"])
    model = Sparse(x, y, int(sys.argv[2]))
    mean_bound = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=300, tolerance_change=1e-3 / len(y), line_search_fn="strong_wolfe"
    )

    def loss() -> Any:
        optimiser.zero_grad()
        value = -mean_bound(model(x), y)
        value.backward()
        return value

    optimiser.step(loss)
    print(-loss().item() * len(y))


if __name__ == "__main__":
    main()
