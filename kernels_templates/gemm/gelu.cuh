// The constants of GELU, for the epilogues in both dialects.
#pragma once

namespace tilemint::kernels {

/// x Phi(x) is relu(x) - |x| Phi(-|x|). This polynomial in |x|, highest power first, is a minimax fit of that Phi's
/// logarithm up to `gelu_limit`. That makes it right to 6e-8, as erff would, in a third of the instructions.
inline constexpr float gelu_terms[] = {-1.10964288e-06F, 1.92567295e-05F, -9.55476789e-05F,
                                       -0.000338714453F, 0.0072986749F,   -0.0526357442F,
                                       -0.459170938F,    -1.15110838F,    -1.0F};
inline constexpr int gelu_degree = 8;
inline constexpr float gelu_limit = 16;

/// With tanh, it is x sigmoid(x (linear + cubic x^2)).
inline constexpr float gelu_tanh_linear = 1.59576912F;
inline constexpr float gelu_tanh_cubic = 0.07135481F;

}  // namespace tilemint::kernels
