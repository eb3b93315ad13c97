import pytest
import torch

from disweep.models.cpu.dense import shared_product
from disweep.models.cpu.threads import computing_on


@pytest.mark.parametrize("transposed", [False, True])
def test_a_shared_product_is_the_plain_one_with_the_same_bits_on_any_number_of_threads(transposed):
    torch.manual_seed(0)
    left, bias = torch.randn(8, 600), torch.randn(300, requires_grad=True)
    right = (torch.randn(600, 300).T if transposed else torch.randn(300, 600)).requires_grad_()
    products = []
    for threads in (1, 3):
        with computing_on(threads), torch.no_grad():
            products.append(shared_product(left, right, bias))
    assert torch.equal(*products)
    torch.testing.assert_close(products[0], left @ right.T + bias, atol=1e-3, rtol=1e-4)
