"""Rotary position embedding from Python, beside products of complex numbers in f64."""

import pytest

import tilemint


@pytest.mark.gpu
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("dim", "pairs"), [(128, 64), (256, 128), (80, 16), (71, 9)])
def test_a_part_of_a_fused_projection_turns_in_every_form_of_the_call(torch, interleaved, dim, pairs):
    fused = torch.randn(2, 37, 9, dim, device="cuda").bfloat16()
    x, rest = fused[:, :, :5].transpose(1, 2), fused[:, :, 5:].clone()
    angles = torch.rand(50, pairs, device="cuda") * 7
    cos, sin, positions = angles.cos(), angles.sin(), torch.randint(50, (2, 37), device="cuda")
    first, second = (slice(i, 2 * pairs, 2) if interleaved else slice(i * pairs, (i + 1) * pairs) for i in (0, 1))
    wanted = x.double()
    turned = torch.complex(wanted[..., first], wanted[..., second]) * torch.complex(cos, sin)[positions][:, None]
    wanted[..., first], wanted[..., second] = turned.real, turned.imag

    out = tilemint.rope(x, cos, sin, positions=positions, interleaved=interleaved)
    assert ((out - wanted).abs() <= wanted.abs() * 2**-8 + 2**-20).all()
    assert torch.equal(tilemint.rope(x, cos[positions], sin[positions], interleaved=interleaved), out)
    ragged = tilemint.rope(fused[1, :, :5], cos, sin, positions=positions[1].int(), interleaved=interleaved)
    assert torch.equal(ragged, out[1].transpose(0, 1))
    tilemint.rope(x, cos, sin, positions=positions, interleaved=interleaved, out=x)
    assert torch.equal(x, out)
    assert torch.equal(fused[:, :, 5:], rest)


@pytest.mark.mock_driver
def test_wrong_arguments_are_named():
    def made(*shape, dtype="f32"):
        return tilemint.Buffer(shape, dtype)

    good = {"x": made(2, 4, 7, 64, dtype="bf16"), "cos": made(7, 32), "sin": made(7, 32)}
    assert tilemint.rope(**good).shape == (2, 4, 7, 64)
    tilemint.rope(**good, positions=made(1, 7, dtype="i32"), out=good["x"])
    tilemint.rope(made(0, 4, 64), good["cos"], good["sin"], positions=made(0, dtype="i64"))
    for words, change in {
        r"x has 2 dimensions.*\[tokens, heads, dim\]": {"x": made(7, 64)},
        "x is f64": {"x": made(2, 4, 7, 64, dtype="f64")},
        "has only 32 pairs.*give one half": {"cos": made(7, 64), "sin": made(7, 64)},
        "no columns": {"cos": made(7, 0), "sin": made(7, 0)},
        "sin must be 7x32.*sin is f16": {"sin": made(7, 16, dtype="f16")},
        "cos is 99x32, but without positions.*7 tokens": {"cos": made(99, 32), "sin": made(99, 32)},
        "positions is f32.*positions is 3x7.*a batch of 2": {"positions": made(3, 7)},
        "since there are positions": {"cos": made(2, 7, 8), "sin": made(2, 7, 8), "positions": made(7, dtype="i64")},
        "out is f32": {"out": made(2, 4, 7, 64)},
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=words):
            tilemint.rope(**good | change)
