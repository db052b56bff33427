import torch

from bench.training.optimiser import RowAdam


def test_row_adam_equals_torch_s_sparse_adam():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Embedding(9, 5, sparse=True, _weight=torch.ones(9, 5)) for _ in "ab")
    optimisers = RowAdam(ours.weight, 0.1, clip=99), torch.optim.SparseAdam([theirs.weight], 0.1)
    for _ in range(20):
        words, aim = torch.randint(8, (4,)), torch.randn(4, 5)
        for table, optimiser in zip((ours, theirs), optimisers, strict=True):
            (table(words) - aim).square().sum().backward()
            optimiser.step()
            table.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-5, rtol=0)
    assert (ours.weight[:8] != 1).all()
