"""GPTQ and AWQ as their papers give them, in float64, for 4 bits with zero points.

Weights are [outputs, inputs], and the inputs x are [count, inputs].
"""

import numpy as np


def grid_of(groups, shrink=1):
    low = np.minimum(groups.min(-1, keepdims=True), 0) * shrink
    step = (np.maximum(groups.max(-1, keepdims=True), 0) * shrink - low) / 15
    return step, np.round(-low / step)


def on_grid(values, step, zero):
    return (np.clip(np.round(values / step) + zero, 0, 15) - zero) * step


def nearest(weights, group, shrink=1):
    groups = weights.astype(np.float64).reshape(len(weights), -1, group)
    return on_grid(groups, *grid_of(groups, shrink)).reshape(weights.shape)


def gptq(weights, x, group):
    weights, x = weights.astype(np.float64), x.astype(np.float64)
    hessian = 2 * x.T @ x / len(x)
    hessian += 0.01 * np.diag(hessian).mean() * np.eye(len(hessian))
    factor = np.linalg.cholesky(np.linalg.inv(hessian)).T
    for column in range(weights.shape[1]):
        if column % group == 0:
            grid = grid_of(weights[:, column : column + group])
        own = weights[:, column : column + 1]
        error = (own - on_grid(own, *grid)) / factor[column, column]
        weights[:, column:] -= error * factor[column, column:]
    return weights


def awq(weights, x, group):
    """The search for the channels' scales, and then that for each group's clipping."""
    weights, x = weights.astype(np.float64), x.astype(np.float64)

    def loss(scales):
        return np.linalg.norm(x @ (nearest(weights * scales, group) / scales - weights).T)

    scales = min((np.abs(x).mean(0) ** (power / 20) for power in range(20)), key=loss)
    tries = np.stack(
        [nearest(weights * scales, group, 1 - step / 20) / scales for step in range(10)]
    )
    tries = tries.reshape(10, len(weights), -1, group)
    errors = tries - weights.reshape(tries.shape[1:])
    results = np.einsum("togi,ngi->togn", errors, x.reshape(len(x), -1, group))
    best = (results**2).sum(-1).argmin(0)
    return np.take_along_axis(tries, best[None, ..., None], 0).reshape(weights.shape)
