// Dense attention's forward pass, in CUDA Tile C++. Its compiler reaches tcgen05, which no lowering of ours does.
#pragma once

#include "cuda_tile/views.cuh"

namespace tilemint::kernels {

/// The tensors are [batch, heads, tokens, dim]. Query i sees the keys from
/// i + shift - before to i + shift + after. The grid has a block for each tile of queries in each head.
template <class T, int tile_queries, int tile_keys, int tile_dim, int tile_value_dim, int resident>
[[
  cutile::hint(900, occupancy = resident, num_worker_warps_per_cta = tile_queries > 64 ? 8 : 4),
  cutile::hint(0, occupancy = resident)
]] __tile_global__ void
cuda_tile_attention(int batch, int heads, int group, int queries, int keys, int dim, int value_dim,  //
                    const T* __restrict__ q, Stride q_entry, Stride q_head, Stride q_token,          //
                    const T* __restrict__ k, Stride k_entry, Stride k_head, Stride k_token,          //
                    const T* __restrict__ v, Stride v_entry, Stride v_head, Stride v_token,          //
                    T* __restrict__ out, Stride out_entry, Stride out_head, Stride out_token,        //
                    float* __restrict__ lse, Stride lse_entry, Stride lse_head, Stride lse_token,    //
                    int lse_tokens, int shift, int before, int after, float scale) {
  using Scores = TileOf<tile_queries, tile_keys>;
  using Column = TileOf<tile_queries, 1>;
  constexpr ct::round_subnormals_to_zero_t fast;
  constexpr float lowest = -0x1.fffffep127F;
  const Scores hidden = ct::element_bitcast<float>(ct::full<TileOf<tile_queries, tile_keys, unsigned>>(0xFF800000U));
  const int tiles = ct::ceildiv(queries, tile_queries), block = static_cast<int>(ct::bid().x);
  const int row = tiles - 1 - block % tiles;  // the longest first
  const int head = block / tiles % heads, entry = block / tiles / heads;

  const auto tokens = row * tile_queries + ct::iota<TileOf<tile_queries, 1, int>>();
  const auto positions = ct::min(tokens, queries - 1) + shift;
  const int first = row * tile_queries + shift, last = ct::min(row * tile_queries + tile_queries, queries) - 1 + shift;
  const int begin = ct::max(first - before, 0), end = ct::max(ct::min(last + after + 1, keys), 0);

  const auto query = load_tile<tile_queries, tile_dim>(
      in_tiles<tile_queries, tile_dim>(q, batch, heads, queries, dim, q_entry, q_head, q_token), entry, head, row, 0);
  const auto key_tiles = in_tiles<tile_keys, tile_dim>(k, batch, heads / group, keys, dim, k_entry, k_head, k_token);
  const auto value_tiles =
      in_tiles<tile_keys, tile_value_dim>(v, batch, heads / group, keys, value_dim, v_entry, v_head, v_token);
  const float unit = scale * 1.44269504F;
  auto peak = ct::full<Column>(lowest), total = ct::zeros<Column>();
  auto sum = ct::zeros<TileOf<tile_queries, tile_value_dim>>();
  for (const int step : ct::irange(begin / tile_keys, ct::ceildiv(end, tile_keys))) {
    const auto key = load_tile<tile_keys, tile_dim>(key_tiles, entry, head / group, step, 0);
    Scores score = ct::mma(query, ct::transpose(key), ct::zeros<Scores>());
    if (step * tile_keys < last - before || (step + 1) * tile_keys > ct::min(first + after + 1, keys)) {
      const auto place = step * tile_keys + ct::iota<TileOf<1, tile_keys, int>>();
      score = ct::select(place >= positions - before && place <= ct::min(positions + after, keys - 1), score, hidden);
    }
    const Column new_peak = ct::max(peak, ct::reduce_max<1>(score)), fade = ct::exp2((peak - new_peak) * unit, fast);
    const Scores weight = ct::exp2((score - new_peak) * unit, fast);
    total = total * fade + ct::sum<1>(weight);
    const auto value = load_tile<tile_keys, tile_value_dim>(value_tiles, entry, head / group, step, 0);
    sum = ct::mma(ct::element_cast<T>(weight), value, sum * fade);
    peak = new_peak;
  }

  const Column factor = ct::select(total == 0.0F, ct::zeros<Column>(), 1.0F / total);
  store_tile<tile_queries, tile_value_dim>(
      in_tiles<tile_queries, tile_value_dim>(out, batch, heads, queries, value_dim, out_entry, out_head, out_token),
      ct::element_cast<T>(sum * factor), entry, head, row, 0);
  ct::store_masked(lse + (entry * lse_entry + head * lse_head + ct::element_cast<Stride>(tokens) * lse_token),
                   peak * scale + ct::log(total), tokens < lse_tokens);
}

}  // namespace tilemint::kernels
