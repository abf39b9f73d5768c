"""Wanda and SparseGPT as their papers give them, in float64. Weights are [outputs, inputs], and
the inputs x are [count, inputs]."""

import numpy as np


def drop_two_of_four(scores):
    order = np.argsort(scores.reshape(len(scores), -1, 4), axis=2, kind="stable")
    return (np.argsort(order, axis=2) < 2).reshape(scores.shape)


def magnitude(weights, _):
    return np.where(drop_two_of_four(np.abs(weights)), 0, weights)


def wanda(weights, x):
    return np.where(drop_two_of_four(np.abs(weights) * np.linalg.norm(x, axis=0)), 0, weights)


def sparsegpt(weights, x):
    weights, x = weights.astype(np.float64), x.astype(np.float64)
    hessian = 2 * x.T @ x / len(x)
    dead = np.diag(hessian) == 0
    hessian[dead, dead], weights[:, dead] = 1, 0
    hessian += 0.01 * np.diag(hessian).mean() * np.eye(len(hessian))
    factor = np.linalg.cholesky(np.linalg.inv(hessian)).T
    for column in range(weights.shape[1]):
        if column % 4 == 0:
            group = slice(column, column + 4)
            goes = drop_two_of_four((weights[:, group] / np.diag(factor)[group]) ** 2)
        error = weights[:, column] * goes[:, column % 4] / factor[column, column]
        weights[:, column:] -= np.outer(error, factor[column, column:])
    return weights


def layer_error(dense, sparse, x):
    dense, x = dense.astype(np.float64), x.astype(np.float64)
    return np.linalg.norm(x @ (dense - sparse).T) / np.linalg.norm(x @ dense.T)
