"""The architectures of transformers 4, with the compressed-tensors that still loads sparse ones."""

import pytest
import torch

from tests.support.architectures import (
    assert_pruned_by_module_type,
    assert_same_model,
    packages,
    prune_small,
)
from tests.support.programs import graftwork

pytestmark = pytest.mark.slow

TRICKY = ["clip", "dbrx", "gpt2", "granitemoe", "llama4", "mixtral", "modernbert"]


@pytest.mark.parametrize("package", packages(TRICKY, 8))
def test_a_compressed_folder_loads_as_the_pruned_model_or_not_at_all(package):
    dense, pruned = prune_small(package)
    assert_pruned_by_module_type(dense, pruned)

    warnings = graftwork("compress", "pruned", "-o", "small")["warnings"]
    if any("graftwork.from_pretrained" in warning for warning in warnings):
        with pytest.raises((AttributeError, KeyError, NotImplementedError)):
            type(dense).from_pretrained("small")
    else:
        assert_same_model(type(dense).from_pretrained("small", dtype=torch.float32), pruned)
