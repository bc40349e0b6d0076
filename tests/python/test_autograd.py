"""What PyTorch's autograd, transforms and special tensors make of direct calls, users' kernels and operators."""

import gc
import importlib
import weakref

import pytest

import tilemint
from mock_driver import counts, refused

pytestmark = pytest.mark.mock_driver(together=True)

MODIFIED = "modified by an inplace operation"


@pytest.fixture
def ops(torch):
    importlib.import_module("torch_on_mock_driver")
    return importlib.import_module("operator_cases").ops


@pytest.fixture
def x(torch, ops):
    return torch.randn(4, 64)


@pytest.fixture
def w(torch):
    return torch.nn.Parameter(torch.randn(64, 64))


@pytest.fixture(scope="module")
def kernel():
    return tilemint.Template("__global__ void own(const float* from, float* to) { *to = *from; }").instantiate("own")


def no_backward(call):
    return pytest.raises(NotImplementedError, match=f"{call} has no backward pass")


def appending(torch, append_kv, k_cache, v_cache):
    return lambda k: append_kv(k, k, k_cache, v_cache, torch.ones(1, dtype=torch.int32))


def tracked(torch, cases, case):
    """The inputs of a case, each time with another one that requires gradients."""
    for position in range(len(case.inputs(cases.Maker("cpu"), 24))):
        inputs = case.inputs(cases.Maker("cpu"), 24)
        if inputs[position].is_floating_point():
            leaf = inputs[position].detach().requires_grad_()
            yield position, leaf, [*inputs[:position], leaf.clone(), *inputs[position + 1 :]]


def test_every_floating_input_of_every_direct_call_gets_a_gradient_or_an_error(torch, ops):
    cases = importlib.import_module("operator_cases")
    for name, case in cases.CASES.items():
        function = name.partition("-")[0].partition("_with_")[0].removeprefix("add_")
        for position, leaf, inputs in tracked(torch, cases, case):
            found = cases.results(case.direct(*inputs))
            assert [one.requires_grad for one in found] == [one.is_floating_point() for one in found], (name, position)
            for result in [one for one in found if one.requires_grad][
                : 1 if cases.has_gradient(name, position) else None
            ]:
                if cases.has_gradient(name, position):
                    assert torch.autograd.grad(result, leaf, torch.empty_like(result))[0].shape == leaf.shape
                else:
                    with no_backward(f"tilemint.{function}"):
                        result.backward(torch.empty_like(result))


def test_no_way_of_asking_for_a_gradient_passes_a_call_by(torch, x, w):
    x.requires_grad_()
    for options in (
        {"epilogue": tilemint.Epilogue("value")},
        {"out": torch.empty(4, 64)},
        {"out": torch.empty(2, 4, 64)[1]},
    ):
        hidden = 2 * x
        loss = (hidden + tilemint.gemm(hidden, w, **options)).sum()
        for inputs in (None, [x], [hidden], [w]):
            with no_backward("tilemint.gemm"):
                loss.backward(inputs=inputs, retain_graph=True)


def test_checkpointing_does_not_hide_a_call(torch, x):
    checkpoint = importlib.import_module("torch.utils.checkpoint").checkpoint
    for is_reentrant in (False, True):
        result = checkpoint(lambda h: h.sin() + tilemint.scan(h), x.requires_grad_(), use_reentrant=is_reentrant)
        with no_backward("tilemint.scan"):
            result.sum().backward()


def test_a_second_derivative_raises(torch, ops, x, w):
    q, targets = torch.randn(1, 2, 4, 64).half(), torch.zeros(4, dtype=torch.int64)
    for leaf, call in [
        (x, lambda t: tilemint.gemm(t, w, activation="gelu")),
        (x, ops.softmax),
        (x, tilemint.layer_norm),
        (q, lambda t: ops.attention(t, t, t)),
        (x, lambda t: tilemint.cross_entropy(t, targets)),
        (x, lambda t: tilemint.linear_cross_entropy(t, w, targets)),
    ]:
        own = leaf.clone().requires_grad_()
        (first,) = torch.autograd.grad(call(own).sum(), own, create_graph=True)
        with pytest.raises(NotImplementedError, match="no second derivative"):
            (first.sum() + own.sum()).backward()


def test_the_operators_follow_autocast_and_gradients_have_their_inputs_types(torch, ops, x, w):
    q, narrow, targets = torch.randn(1, 2, 4, 64), x.bfloat16(), torch.zeros(4, dtype=torch.int64)
    with torch.autocast("cpu", torch.bfloat16):
        lowered = [ops.gemm(x, w), ops.gemm(narrow, w, bias=x[0]), ops.attention(q, q, q), ops.rms_norm(narrow)]
        wide = [ops.softmax(narrow), ops.layer_norm(narrow), ops.gemm(x, w, residual=x), tilemint.gemm(x, w)]
        wide += [ops.linear_cross_entropy(narrow, w, targets), *ops.add_rms_norm(narrow, x)]
        assert ops.gemm(x.double(), w.double()).dtype == torch.float64
    assert {one.dtype for one in lowered} == {torch.bfloat16} and {one.dtype for one in wide} == {torch.float32}
    assert torch.autograd.grad(lowered[0].sum(), w)[0].dtype == torch.float32


def test_a_users_function_and_a_frozen_call_still_train(torch, x, w):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a)
            return tilemint.gemm(a, b, out=torch.empty(4, 64))

        @staticmethod
        def backward(context, gradient):
            return None, context.saved_tensors[0].T @ gradient

    frozen = tilemint.softmax(x)
    assert not frozen.requires_grad
    (Product.apply(x, w) + frozen).sum().backward()
    torch.testing.assert_close(w.grad, x.T @ torch.ones(4, 64))


@pytest.mark.parametrize("mode", ["enable_grad", "no_grad", "inference_mode"])
def test_every_write_to_a_saved_tensor_is_pytorchs_own_error(torch, ops, x, kernel, mode):
    q, lses = torch.randn(1, 2, 4, 64).half(), torch.randn(1, 2, 4)
    long, indices = torch.randn(1 << 20), torch.empty(4, 2, dtype=torch.int64)
    on_host = torch.empty(4, 64)
    on_host.stays_on_host = True
    for written, write in [
        (x.clone(), lambda t: tilemint.softmax(x, out=t)),
        (torch.empty(2, 4, 64), lambda t: tilemint.softmax(x, out=t[1])),
        (x.clone(), lambda t: tilemint.rms_norm(x, residual=x, sum=t)),
        (torch.empty(()), lambda t: tilemint.quantize(x, scales=t)),
        (torch.empty(2, 4), lambda t: tilemint.merge_attention(q, lses, lse=t)),
        (torch.empty(4, 2), lambda t: tilemint.top_k(x, 2, out=(t, indices))),
        (torch.empty(1 << 18), lambda t: tilemint.scan(long, scratch=t)),
        (q.clone(), lambda t: appending(torch, tilemint.append_kv, q.clone(), t)(q[:, :, :1])),
        (q.clone(), lambda t: appending(torch, ops.append_kv, t, q.clone())(q[:, :, :1])),
        (x.clone(), lambda t: tilemint.copy(t, x)),
        (on_host, lambda t: tilemint.copy(t, x)),
        (x.clone(), lambda t: tilemint.fill(t, 1.0)),
        (x.clone(), lambda t: kernel(x, t, grid=1, block=1)),
    ]:
        loss, version = (written * torch.ones((), requires_grad=True)).sum(), x._version
        with getattr(torch, mode)():
            write(written)
        assert x._version == version
        with pytest.raises(RuntimeError, match=MODIFIED):
            loss.backward()


def test_a_graphs_launch_counts_as_a_write(torch, x, monkeypatch):
    stream, out = tilemint.Stream(), torch.empty_like(x)
    monkeypatch.setattr(tilemint._frameworks.Torch, "stream", lambda *_: stream.handle)
    monkeypatch.setattr(tilemint._framework_streams, "make_current", lambda *_: ["torch"])
    with tilemint.capture(stream) as graph:
        result = tilemint.softmax(tilemint.softmax(x, out=out))
    losses = [(tensor * torch.ones((), requires_grad=True)).sum() for tensor in (out, result)]
    graph.instantiate().launch()
    for loss in losses:
        with pytest.raises(RuntimeError, match=MODIFIED):
            loss.backward()


def test_a_written_tensor_and_its_views_have_the_calls_history(torch, ops, x, w, kernel):
    k = (x @ w).half().view(1, 4, 1, 64)
    for append_kv in (tilemint.append_kv, ops.append_kv):
        pool = torch.zeros(2, 1, 4, 8, 64).half()
        earlier, halves = pool[:, 0], pool.unbind()
        appending(torch, append_kv, *halves)(k)
        for tensor in (pool, earlier, halves[1]):
            with no_backward("append_kv"):
                tensor.sum().backward(retain_graph=True)
    for name, write in [
        ("the kernel own", lambda t: kernel(x @ w, t, grid=1, block=1)),
        ("tilemint.copy", lambda t: tilemint.copy(t, x @ w)),
    ]:
        write(out := torch.empty(4, 64))
        with no_backward(name):
            out.sum().backward()
    tilemint.fill(hidden := x @ w, 0.0)
    with no_backward("tilemint.fill"):
        hidden.sum().backward()


def test_a_write_that_autograd_forbids_is_refused_before_it_is_made(torch, x, w, kernel):
    with torch.inference_mode():
        frozen = torch.empty(4, 64)
    before = counts().launches
    for call, cause in [
        (lambda: tilemint.softmax(x, out=w[:4]), "out, but a leaf Variable that requires grad"),
        (lambda: kernel(x, w, grid=1, block=1), "argument 2, but a leaf Variable"),
        (lambda: tilemint.gemm(x, w, out=frozen), "out is an inference tensor"),
        (lambda: tilemint.gemm(x, x.T, alpha=w[0, 0]), "alpha is a tensor .* that requires gradients"),
    ]:
        with refused(cause):
            call()
    assert counts().launches == before
    with torch.no_grad():
        assert tilemint.softmax(x, out=w[:4]) is not None and w.is_leaf
    with torch.inference_mode():
        assert not tilemint.gemm(x, w, out=frozen).requires_grad


def test_inference_without_no_grad_does_not_keep_old_steps_but_still_knows_their_parameters(torch, ops, x, w):
    for append_kv in (tilemint.append_kv, ops.append_kv):
        caches, saved = torch.zeros(2, 1, 4, 8, 64).half(), []
        append, later = appending(torch, append_kv, caches[0], caches[1]), torch.nn.Parameter(w.detach())
        for step in range(100):
            activation = torch.randn(4, 64, requires_grad=step % 2 == 0)
            saved.append(weakref.ref(activation.untyped_storage()))
            append((activation @ (later if step else w)).half().view(1, 4, 1, 64))
        gc.collect()
        assert not any(storage() for storage in saved[:80])
        with no_backward("append_kv"):
            torch.autograd.grad(caches.sum() + w.sum(), w)


def test_layers_that_share_one_cache_do_not_keep_old_steps_through_their_residual(torch, x, w):
    stack, saved = torch.zeros(5, 4, 64), []
    for _ in range(20):
        hidden = x.clone()
        saved.append(weakref.ref(hidden.untyped_storage()))
        for layer in (stack[i] for i in range(5)):
            tilemint.softmax(hidden @ w, out=layer)
            hidden = hidden + tilemint.softmax(layer)
    gc.collect()
    assert not any(storage() for storage in saved[:-1])
    tilemint.gemm(x, late := torch.nn.Parameter(w.detach()), out=stack[0])
    for parameter in (w, late):
        with no_backward("tilemint.gemm"):
            torch.autograd.grad(stack.sum() + parameter.sum(), parameter)


def test_a_long_chain_of_results_has_a_short_history(torch, x, w):
    for _ in range(3000):
        x = tilemint.map("a + b", a=x, b=w[0])
    node, length = x.grad_fn, 0
    while node is not None:
        node = next((one for one, _ in node.next_functions if one and one.next_functions), None)
        length += 1
    assert 1 < length <= 1025


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
def test_transforms_raise_where_they_would_give_a_wrong_derivative(torch, ops, x, w):
    forward_ad, no_tangent = torch.autograd.forward_ad, "has no forward-mode derivative"
    for call in (tilemint.softmax, ops.softmax, lambda t: ops.map("a", ["a"], [t])):
        with forward_ad.dual_level():
            assert call(x).shape == x.shape
            with pytest.raises(NotImplementedError, match=no_tangent):
                call(forward_ad.make_dual(x, x.clone()))
    for transform in (lambda f: torch.func.jvp(f, (x,), (x,)), lambda f: torch.func.jacfwd(f)(x[:1])):
        with pytest.raises(NotImplementedError, match=no_tangent):
            transform(ops.softmax)
        with refused("x is wrapped by a torch.func transform"):
            transform(tilemint.softmax)
    with no_backward("tilemint::softmax"):
        torch.func.grad(lambda t: ops.softmax(t).sum())(x)
    for transform in (torch.func.grad, torch.func.vmap, torch.func.functionalize):
        with refused("x is wrapped by a torch.func transform"):
            transform(tilemint.softmax)(x)
    torch.func.vmap(lambda row: ops.gemm(row, w))(x.view(4, 1, 64)).sum().backward()
    assert w.grad.shape == w.shape


@pytest.mark.filterwarnings("ignore")
def test_a_tracer_records_an_operator_and_is_refused_by_a_direct_call(torch, ops, x):
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    for trace in (lambda f: make_fx(f)(x), lambda f: torch.jit.trace(f, x, check_trace=False)):
        assert "tilemint" in str(trace(lambda t: ops.softmax(t)).graph)
        with refused("torch.jit.trace and make_fx cannot record"):
            trace(lambda t: tilemint.softmax(t))


def test_a_compiled_function_runs_direct_calls_and_autograd_sees_them(torch, x, w):
    torch.compile(lambda t: t + tilemint.gemm(t.sin(), w), backend="aot_eager")(x).sum().backward()
    assert w.grad.shape == w.shape
    compiled = torch.compile(lambda t: t + tilemint.scan(t.sin() @ w), backend="aot_eager")
    with no_backward("tilemint.scan"):
        compiled(x).sum().backward()


def test_the_negative_bit_is_resolved_for_reading_and_refused_for_writing(torch, ops, monkeypatch):
    lazy, data_ptr, read = torch.complex(torch.ones(4), torch.arange(4.0)).conj().imag, torch.Tensor.data_ptr, []
    monkeypatch.setattr(torch.Tensor, "data_ptr", lambda tensor: read.append(tensor) or data_ptr(tensor))
    for call in (tilemint.reduce, ops.reduce, lambda t: tilemint.copy(bytearray(16), t)):
        call(lazy)
        assert {tuple(tensor.tolist()) for tensor in read if tensor.dim() and not tensor.is_neg()} == {(0, -1, -2, -3)}
        read.clear()
    with refused("out is written by this call, but has PyTorch's negative bit"):
        tilemint.softmax(torch.ones(4), out=lazy)
    on_host = torch.ones(2, dtype=torch.complex64).conj()
    on_host.stays_on_host = True
    with refused("the destination is written by this call, but has PyTorch's conjugate bit"):
        tilemint.copy(on_host, torch.ones(4))


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_without_plain_memory_is_refused_with_its_kind(torch, ops, x):
    class DTensor(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_):
            raise AssertionError("it was used")

    freed = x.clone()
    freed.untyped_storage().resize_(0)
    for tensor, cause in [
        (torch.Tensor._make_wrapper_subclass(DTensor, x.shape), r"is a DTensor, .* to_local\(\)"),
        (torch._subclasses.FakeTensorMode().from_tensor(x), "is a FakeTensor"),
        (x.to_sparse(), "has the layout torch.sparse_coo"),
        (x.to_sparse_csr(), "has the layout torch.sparse_csr"),
        (torch.nested.nested_tensor([x, x[:2]]), "is a nested tensor"),
        (torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged), "is a nested tensor"),
        (freed, "has no memory"),
    ]:
        with refused("x " + cause):
            tilemint.softmax(tensor)
        with refused("weight " + cause):
            tilemint.rms_norm(x, tensor)
    with refused("x has the layout torch.sparse_coo"):
        ops.softmax(x.to_sparse())


def test_a_type_may_be_given_by_name(torch, x):
    assert tilemint.softmax(x, out_dtype="bf16").dtype == torch.bfloat16
    with refused("out_dtype is 16, but must be one of"):
        tilemint.softmax(x, out_dtype=16)


def test_a_cut_history_still_leads_to_the_latest_input(torch, ops, w):
    out = torch.empty(4, 64)
    for _ in range(20):
        x = torch.randn(4, 64, requires_grad=True)
        tilemint.gemm(x, w, out=out)
        with no_backward("tilemint.gemm"):
            torch.autograd.grad((x + out).sum(), x)


@pytest.mark.parametrize("writes", [7, 8, 9, 40])
@pytest.mark.parametrize("used_by", [0, -1])
def test_a_gradient_for_an_intermediate_is_refused_however_many_writes_follow(torch, ops, writes, used_by):
    leaf, out = torch.ones(64, requires_grad=True), torch.zeros(writes, 64)
    early = leaf * 2
    late, other = early.sin(), torch.ones(64, requires_grad=True).cos()
    for i in range(writes):
        tilemint.softmax(late if i == used_by % writes else other, out=out[i])
    for wanted in (leaf, early, late):
        loss = out.sum() + wanted.sum()
        with no_backward("tilemint.softmax"):
            torch.autograd.grad(loss, wanted, retain_graph=True)
        with no_backward("tilemint.softmax"):
            loss.backward(inputs=[wanted], retain_graph=True)
    late.sum().backward(retain_graph=True)  # it does not pass through the calls
    del out, loss
    gc.collect()
    assert torch.equal(torch.autograd.grad(early.sum(), leaf)[0], torch.full_like(leaf, 2))


def test_so_is_one_before_a_long_chain_of_results(torch, x, w):
    start = y = x @ w
    for _ in range(1100):
        y = tilemint.map("a + b", a=y, b=w[0])
    with no_backward("tilemint.map"):
        torch.autograd.grad((start + y).sum(), start)


def test_a_parameter_is_a_number_only_where_no_gradient_is_taken(torch, x, w):
    alpha = torch.nn.Parameter(torch.ones(()))
    with refused("alpha is a tensor of shape .* that requires gradients"):
        tilemint.gemm(x, w, alpha=alpha)
    with torch.no_grad():
        assert tilemint.gemm(x, w, alpha=alpha).shape == x.shape
