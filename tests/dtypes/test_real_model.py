import numpy as np
import pytest

from support import assert_codes, cast

pytestmark = pytest.mark.network


@pytest.fixture(scope="module")
def weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    return [tensor for tensor in load_file(path).values() if tensor.dtype == np.float32]


def test_minilm_weights_get_the_bytes_of_ml_dtypes(weights, spec):
    assert sum(tensor.size for tensor in weights) > 22_000_000
    for tensor in weights:
        assert_codes(cast(tensor, spec.dtype), cast(tensor, spec.ml_dtype))
