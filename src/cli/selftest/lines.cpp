#include "cli/selftest/checks.hpp"

namespace tilemint::cli {

std::string_view selftest_lines() {
  return R"(
gemm m=3000 n=3080 k=1000 dtype=bf16 epilogue=bias+gelu+residual
gemm m=1000 n=1040 k=520 dtype=f16 layout=tn out=f32 epilogue=alpha+beta
gemm m=2000 n=2048 k=512 dtype=bf16 layout=nn epilogue=swiglu
gemm m=201 n=333 k=77 batch=5 b_batch=1 dtype=f16 out_layout=t
gemm m=24 n=4096 k=8192 dtype=bf16
gemm m=48 n=40 k=100000 dtype=bf16 epilogue=bias
gemm m=1 n=4096 k=2048 dtype=bf16 norm=rms constant_weights=1 epilogue=swiglu
gemm m=16 n=4096 k=2048 dtype=bf16 constant_weights=1 epilogue=residual
gemm m=100 n=4096 k=2048 dtype=bf16 norm=rms constant_weights=1
gemm m=1500 n=1500 k=500 dtype=tf32 layout=tn
gemm m=700 n=900 k=300 dtype=f32
gemm m=700 n=900 k=300 dtype=f64 layout=nn
gemm m=600 n=500 k=700 dtype=f64 emulate=1
gemm m=2000 n=2048 k=1024 dtype=e4m3 scale_a=row scale_b=column
gemm m=2000 n=2048 k=1024 dtype=e5m2 b_dtype=e4m3 scale_a=tensor scale_b=tensor fast_sums=1
gemm m=2000 n=2048 k=1024 dtype=e4m3 scale_a=1x128 scale_b=128x128
gemm m=30 n=2048 k=2048 dtype=e4m3 scale_a=mx scale_b=mx
gemm m=2000 n=2048 k=1024 dtype=i8
gemm m=100 n=128 k=140000 dtype=i8 scale_a=row scale_b=column
gemm m=1000 n=2048 k=1024 dtype=bf16 weights=int4 group=128 zeros=1
gemm m=1 n=4096 k=4096 dtype=f16 weights=int4 group=128
gemm m=20 n=2048 k=2048 dtype=bf16 weights=mxfp4 epilogue=swiglu
gemm m=9 n=1024 k=1024 dtype=f16 weights=int8 group=64 permuted=1
grouped_gemm groups=8 m=3000 n=1024 k=512 dtype=bf16
grouped_gemm groups=32 m=100 n=1024 k=1024 dtype=e4m3 scale_a=1x128 scale_b=128x128
pack_weights n=256 k=512 weights=int4 group=64 zeros=1 permuted=1
quantize_weights n=256 k=512 dtype=bf16 weights=mxfp4
dequantize_weights n=256 k=512 dtype=bf16 weights=int4 group=128
quantize rows=300 cols=2048 dtype=bf16 out=i8 format=tensor
quantize rows=300 cols=2048 dtype=bf16 format=1x128
moe tokens=3 hidden=1024 intermediate=512 experts=16 top_k=4 dtype=bf16
moe tokens=1000 hidden=512 intermediate=256 experts=8 top_k=2 dtype=bf16
moe tokens=300 hidden=512 intermediate=256 experts=8 top_k=2 dtype=bf16 fp8=1
moe tokens=40 hidden=512 intermediate=512 experts=8 top_k=2 dtype=bf16 gate=interleaved clamped=1 biases=ud weights=mxfp4
attention batch=4 heads=16 kv_heads=4 q=1000 dim=128 causal=1 dtype=bf16
attention batch=4 heads=16 q=1000 kv=1100 dim=64 dtype=f16
attention batch=2 heads=16 q=700 dim=256 window=300 soft_cap=30 sinks=f32 dtype=bf16
attention batch=7 heads=16 kv_heads=2 q=3000 ragged=both dim=192 v_dim=128 causal=1 dtype=bf16
attention batch=2 heads=16 q=900 dim=80 attn_mask=bool mask_varies=bq alibi=1 dtype=f16
attention batch=2 heads=16 kv_heads=4 q=600 kv=2048 page=16 dim=128 causal=1 dtype=bf16
attention batch=2 heads=32 kv_heads=8 q=1 kv=1024 page=16 dim=128 dtype=bf16
attention heads=32 kv_heads=2 q=3 kv=30000 page=5 dim=128 causal=1 dtype=f16
attention batch=8 heads=32 kv_heads=8 q=1 kv=4096 page=16 dim=128 dtype=bf16 kv_dtype=e4m3
attention batch=2 heads=16 q=800 dim=128 dtype=e4m3
attention batch=4 heads=64 kv_heads=1 q=1 kv=2048 page=64 dim=320 v_dim=256 v_in_k=1 dtype=bf16
attention_backward batch=2 heads=4 kv_heads=2 q=300 dim=128 causal=1 dtype=bf16
attention_backward batch=3 heads=4 q=500 ragged=both dim=64 dtype=f16
attention_backward heads=2 q=200 dim=192 dtype=bf16
merge_attention parts=3 rows=500 dim=128 dtype=f32 out=bf16
append_kv batch=8 kv_heads=8 tokens=3 dim=128 page=16 dtype=f16
scatter_kv kv_heads=8 tokens=100 dim=128 page=16 dtype=bf16 kv_dtype=e4m3
rope tokens=300 heads=8 dim=128 dtype=bf16
rope_append_kv batch=8 heads=32 kv_heads=8 tokens=1 dim=128 page=16 dtype=bf16 qk_norm=1
softmax rows=300 cols=1000 dtype=f32
softmax rows=20 cols=128256 dtype=bf16
rms_norm rows=300 cols=4096 dtype=bf16 residual=1
rms_norm rows=300 cols=7168 dtype=bf16 scales=1x128
layer_norm rows=300 cols=777 dtype=f16
softmax_backward rows=300 cols=1000 dtype=f32
rms_norm_backward rows=300 cols=4096 dtype=bf16 grad_sum=1
layer_norm_backward rows=100 cols=20000 dtype=f32
cross_entropy rows=40 classes=128256 dtype=bf16 gradient=1
sample rows=8 vocab=128256 dtype=f32
reduce cols=3000000 dtype=f32
reduce cols=1000000 segments=5000 dtype=bf16 op=argmax
scan rows=3 cols=1000000 dtype=i32 out=i64
top_k rows=100 cols=3000 k=50 dtype=f32
top_k cols=3000000 k=1000 dtype=f32
lower_bound cols=1000000 values=2000000 dtype=f32
upper_bound rows=3 cols=4000 values=100 dtype=i16
sort rows=300 cols=1000 dtype=f32
sort_keys cols=1000000 dtype=f32
sort_keys cols=200000 segments=90 dtype=f16
sort_pairs cols=1000000 dtype=u32 values=f64
cholesky n=700 dtype=f64
lu_factor m=3000 n=200 dtype=f64
geqrf m=3000 n=100 dtype=f64
qr m=200 n=300 dtype=f32
solve_triangular n=400 k=30 dtype=f64 upper=1
cholesky_solve n=400 k=1 dtype=f64
lu_solve n=400 k=4 dtype=f64 transposed=1
ormqr m=600 n=100 k=40 dtype=f64
conditional
)";
}

std::string_view compared_lines() {
  return R"(
gemm m=4096 n=4096 k=4096 dtype=bf16
gemm m=4096 n=4096 k=1024 dtype=bf16 epilogue=bias+swiglu+residual
attention batch=2 heads=16 q=4096 dim=128 causal=1 dtype=bf16
)";
}

}  // namespace tilemint::cli
