"""prune on the architectures of transformers 5, which renames and fuses weights as it loads."""

import pytest

from tests.support.architectures import assert_pruned_by_module_type, packages, prune_small

TRICKY = [
    "aria",
    "gpt2",
    "gpt_oss",
    "granitemoe",
    "jetmoe",
    "llama4",
    "mixtral",
    "qwen2_moe",
    "sam",
]


@pytest.mark.parametrize("package", packages(TRICKY, 12))
def test_each_module_is_pruned_along_its_input_or_left_alone(package):
    assert_pruned_by_module_type(*prune_small(package))
