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


@pytest.mark.gpu
@pytest.mark.parametrize("has_norm", [False, True])
def test_the_fused_step_is_a_norm_a_rotation_and_an_append(torch, has_norm):
    q, k, v = torch.randn(3, 5, 12, 128, device="cuda").bfloat16().transpose(1, 2).split([8, 2, 2], 1)
    angles, weights = torch.rand(3, 5, 64, device="cuda") * 7, torch.randn(2, 128, device="cuda")
    lengths, table = torch.tensor([5, 18, 32]).int().cuda(), torch.randperm(6).view(3, 2).int().cuda()
    ours, wanted = (torch.zeros(2, 6, 2, 16, 128, device="cuda").bfloat16() for _ in range(2))
    norm = {"q_weight": weights[0], "k_weight": weights[1], "zero_centered": True} if has_norm else {}
    out = tilemint.rope_append_kv(q, k, v, angles.cos(), angles.sin(), *ours, lengths, page_table=table, **norm)

    def turned(x, weight):
        x = torch.nn.functional.rms_norm(x.double(), [128], 1 + weight.double(), 1e-6) if has_norm else x.double()
        pairs = torch.complex(*x.chunk(2, -1)) * torch.complex(angles.cos(), angles.sin())[:, None]
        return torch.cat([pairs.real, pairs.imag], -1)

    tilemint.append_kv(turned(k, weights[1]).bfloat16(), v, *wanted, lengths, page_table=table)
    torch.testing.assert_close(out.double(), turned(q, weights[0]), rtol=2**-8, atol=2**-18)
    torch.testing.assert_close(ours[0], wanted[0], rtol=2**-7, atol=2**-18)
    assert torch.equal(ours[1], wanted[1])


@pytest.mark.mock_driver
def test_wrong_arguments_of_the_fused_step_are_named():
    def made(*shape, dtype="bf16"):
        return tilemint.Buffer(shape, dtype)

    good = {"q": made(2, 4, 7, 64), "k": made(2, 2, 7, 64), "v": made(2, 2, 7, 64), "cos": made(7, 32)}
    good |= {"sin": made(7, 32), "k_cache": made(2, 2, 99, 64), "v_cache": made(2, 2, 99, 64)}
    good["key_lengths"] = made(2, dtype="i32")
    assert tilemint.rope_append_kv(**good).shape == (2, 4, 7, 64)
    tilemint.rope_append_kv(**good, out=good["q"], q_weight=made(64), k_weight=made(64))
    for words, change in {
        "may differ only in their heads": {"q": made(3, 4, 7, 64)},
        "q is f16": {"q": made(2, 4, 7, 64, dtype="f16")},
        "needs both q_weight and k_weight": {"k_weight": made(64)},
        "one element for each of a head's 64 columns": {"q_weight": made(256), "k_weight": made(256)},
        "k_weight is f32": {"q_weight": made(64), "k_weight": made(64, dtype="f32")},
        "there is no q_weight": {"zero_centered": True},
        "eps is -1": {"eps": -1.0},
        "give one half": {"cos": made(7, 64), "sin": made(7, 64)},
        "key_lengths is": {"key_lengths": made(3, dtype="i32")},
        "shares memory with v_cache": {"v_cache": good["k_cache"]},
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=f"rope_append_kv.*{words}"):
            tilemint.rope_append_kv(**good | change)
