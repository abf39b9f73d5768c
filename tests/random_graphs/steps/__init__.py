"""A step adds a few nodes to a scope, and returns the value or values that later steps may use."""

from tests.random_graphs.steps import arithmetic, blocks, control_flow, layers, shapes, views

FAMILIES = [module.STEPS for module in (arithmetic, blocks, control_flow, layers, shapes, views)]
