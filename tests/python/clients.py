"""Runs the programs of tests/promises/clients."""

from support import MOCK_DRIVER, ROOT, run

CLIENTS = ROOT / "tests/promises/clients"

RESULTS = {
    "c": {"gemm": 32, "attention": 0.5, "shares": 1 / 64, "rms_norm": 1},
    "cpp": {
        "gemm": 33.25,
        "grouped_gemm": 16,
        "quantize": 448,
        "attention": 0.5,
        "map": 3,
        "layer_norm": 1,
        "reduce": 64,
        "scan": 1,
        "top_k": 1,
        "upper_bound": 4096,
        "find_if": 7,
        "masked_product": 17,
    },
    "python": {"gemm": 32.25, "attention": 0.5, "map": 3, "reduce": 64, "top_k": 1, "attend": 0.5, "softmax": 1 / 64},
}


def check_client(language, command, on_gpu, **options):
    """On the mock driver every kernel is compiled, loaded and queued, but none runs."""
    lines = run(*command, CLIENTS / "kernels.cuh", **options, **({} if on_gpu else MOCK_DRIVER)).stdout.splitlines()
    expected = [f"{name} {value:.3f}" for name, value in RESULTS[language].items()]
    if on_gpu:
        assert lines == expected
    else:
        assert [line.split()[0] for line in lines] == list(RESULTS[language])
