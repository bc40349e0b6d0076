"""Compares a call's results and gradients with those of plain PyTorch in f64."""

import torch

DEVICE = "cuda"


def normal(*shape, dtype=torch.bfloat16, scale=1.0):
    return (scale * torch.randn(shape, device=DEVICE)).to(dtype)


def integers(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def rounding_of(*dtypes):
    """Of the coarsest. Sums in f32 or f64 add a few of their own."""
    return max(torch.finfo(dtype).eps * (0.5 if dtype.itemsize == 2 else 8) for dtype in dtypes)


def assert_near(name, got, wanted, limit, floor=0.0):
    """In the 2-norm. `floor` is the size of an element's terms, for results in which those cancel."""
    assert got.shape == wanted.shape, name
    error, size = (got.double() - wanted).norm().item(), wanted.norm().item() + floor * wanted.numel() ** 0.5
    assert error <= limit * size, f"{name} is off by {error:.3g} of {size:.3g}"


def check(ours, exact, inputs, limit, floor=0.0, frozen=(), incoming=None, summed=None):
    """Both take the inputs by name. incoming(result) makes a result's gradient. Gives our gradients.

    `summed` says of how many terms the elements of an input's gradient are sums, whose errors add up."""
    own = {name: one.detach().requires_grad_(name not in frozen) for name, one in inputs.items()}
    wide = {
        name: one.detach().double().nan_to_num(0, torch.inf, -torch.inf).requires_grad_() for name, one in own.items()
    }
    results = ours(**own)
    with torch.device(DEVICE):
        wanted = exact(**wide)
    results, wanted = (one if isinstance(one, tuple) else (one,) for one in (results, wanted))
    given = [(incoming or torch.randn_like)(one) for one in results]
    names = [name for name in inputs if name not in frozen]
    found = torch.autograd.grad(results, [own[name] for name in names], given)
    expected = torch.autograd.grad(
        wanted, [wide[name] for name in names], [one.double() for one in given], materialize_grads=True
    )
    for got, value in zip(results, wanted, strict=True):
        assert_near("a result", got.nan_to_num(torch.nan, 0, 0), value.nan_to_num(torch.nan, 0, 0), limit, floor)
    for name, got, value in zip(names, found, expected, strict=True):
        assert got.dtype == own[name].dtype
        assert_near(f"the gradient of {name}", got, value, limit, floor * (summed or {}).get(name, 1) ** 0.5)
    return dict(zip(names, found, strict=True))
