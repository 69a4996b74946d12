// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Scaled dot-product attention.

// ttnn's attention is causal by default, so the call states PyTorch's defaults.
func.func @defaults(
    %q: tensor<1x2x9x64xbf16>, %k: tensor<1x2x9x64xbf16>, %v: tensor<1x2x9x64xbf16>
) -> tensor<1x2x9x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %k, %v) : tensor<1x2x9x64xbf16>
  func.return %y : tensor<1x2x9x64xbf16>
}
// CHECK-LABEL: @defaults(
// CHECK: %[[Q:.*]] = tt.from_torch(%q,
// CHECK: %[[K:.*]] = tt.from_torch(%k,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[Y:.*]] = tt.attention(%[[Q]], %[[K]], %[[V]], is_causal=false, scale=0.125)
// CHECK: tt.to_torch(%[[Y]],

// -----

// A boolean mask becomes finite numbers to add, and a sink gives PyTorch's zeros to a query that sees no key.
func.func @boolean_mask(
    %q: tensor<1x2x9x64xbf16>, %k: tensor<1x2x9x64xbf16>, %v: tensor<1x2x9x64xbf16>, %mask: tensor<9x9xi1>
) -> tensor<1x2x9x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %k, %v, %mask) : tensor<1x2x9x64xbf16>
  func.return %y : tensor<1x2x9x64xbf16>
}
// CHECK-LABEL: @boolean_mask(
// CHECK: %[[Q:.*]] = tt.from_torch(%q,
// CHECK: %[[K:.*]] = tt.from_torch(%k,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[MASK:.*]] = tt.from_torch(%mask,
// CHECK: %[[ADDITIVE:.*]] = tt.where(%[[MASK]], 0.0, -1.298074214633707e+33)
// CHECK: %[[LOW:.*]] = aten.full([1, 2, 1, 1], -3.961408125713217e+28, dtype=torch.bfloat16) {once}
// CHECK: %[[SINK:.*]] = tt.from_torch(%[[LOW]], [1, 2, 1, 1], "bf16")
// CHECK: %[[Y:.*]] = tt.attention(%[[Q]], %[[K]], %[[V]], attn_mask=%[[ADDITIVE]], attention_sink=%[[SINK]],
// CHECK-SAME: is_causal=false, scale=0.125)
// CHECK: tt.to_torch(%[[Y]],

// -----

// The kernel divides an additive mask by the scale, so its lowest values are raised to where that cannot overflow.
func.func @additive_mask(
    %q: tensor<1x2x9x64xbf16>, %k: tensor<1x2x9x64xbf16>, %v: tensor<1x2x9x64xbf16>, %mask: tensor<9x9xbf16>
) -> tensor<1x2x9x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %k, %v, %mask) : tensor<1x2x9x64xbf16>
  func.return %y : tensor<1x2x9x64xbf16>
}
// CHECK-LABEL: @additive_mask(
// CHECK: %[[Q:.*]] = tt.from_torch(%q,
// CHECK: %[[K:.*]] = tt.from_torch(%k,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[MASK:.*]] = tt.from_torch(%mask,
// CHECK: %[[HIDDEN:.*]] = tt.eq(%[[MASK]], -inf)
// CHECK: %[[RAISED:.*]] = tt.maximum(%[[MASK]], -1.2089258196146292e+24)
// CHECK: %[[FINITE:.*]] = tt.where(%[[HIDDEN]], -1.298074214633707e+33, %[[RAISED]])
// CHECK: %[[Y:.*]] = tt.attention(%[[Q]], %[[K]], %[[V]], attn_mask=%[[FINITE]], attention_sink=%{{\w+}},
// CHECK-SAME: is_causal=false, scale=0.125)
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn's causal mask is square, so for more keys than queries the host makes one.
func.func @causal_with_more_keys(
    %q: tensor<1x2x4x64xbf16>, %k: tensor<1x2x9x64xbf16>, %v: tensor<1x2x9x64xbf16>
) -> tensor<1x2x4x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %k, %v, is_causal=true) : tensor<1x2x4x64xbf16>
  func.return %y : tensor<1x2x4x64xbf16>
}
// CHECK-LABEL: @causal_with_more_keys(
// CHECK: %[[Q:.*]] = tt.from_torch(%q,
// CHECK: %[[K:.*]] = tt.from_torch(%k,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[HIDDEN:.*]] = aten.full([4, 9], -inf, dtype=torch.bfloat16) {once}
// CHECK: %[[TRIANGLE:.*]] = aten.triu(%[[HIDDEN]], 1) {once}
// CHECK: %[[MASK:.*]] = tt.from_torch(%[[TRIANGLE]], [4, 9], "bf16")
// CHECK: %[[Y:.*]] = tt.attention(%[[Q]], %[[K]], %[[V]], attn_mask=%[[MASK]], is_causal=false, scale=0.125)
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn needs one head size, so narrower values are padded and the result is cut back.
func.func @narrow_values(
    %q: tensor<1x2x9x64xbf16>, %k: tensor<1x2x9x64xbf16>, %v: tensor<1x2x9x32xbf16>
) -> tensor<1x2x9x32xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %k, %v) : tensor<1x2x9x32xbf16>
  func.return %y : tensor<1x2x9x32xbf16>
}
// CHECK-LABEL: @narrow_values(
// CHECK: %[[Q:.*]] = tt.from_torch(%q,
// CHECK: %[[K:.*]] = tt.from_torch(%k,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[PADDED:.*]] = tt.pad(%[[V]], {{\[\[}}0, 32]])
// CHECK: %[[WIDE:.*]] = tt.attention(%[[Q]], %[[K]], %[[PADDED]], is_causal=false, scale=0.125)
// CHECK: %[[Y:.*]] = tt.slice(%[[WIDE]], [0, 0, 0, 0], [1, 2, 9, 32], [1, 1, 1, 1])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Dropout falls back, since the kernel has none.
func.func @dropout(%q: tensor<1x2x9x64xbf16>) -> tensor<1x2x9x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %q, %q, dropout_p=0.1) : tensor<1x2x9x64xbf16>
  func.return %y : tensor<1x2x9x64xbf16>
}
// CHECK-LABEL: @dropout(
// CHECK: aten.scaled_dot_product_attention(%q, %q, %q, dropout_p=0.1) {fallback = "ttnn's attention has no dropout"}

// -----

// A scale that could make the mask overflow falls back.
func.func @tiny_scale(%q: tensor<1x2x9x64xbf16>) -> tensor<1x2x9x64xbf16> {
  %y = aten.scaled_dot_product_attention(%q, %q, %q, scale=1.0e-06) : tensor<1x2x9x64xbf16>
  func.return %y : tensor<1x2x9x64xbf16>
}
// CHECK-LABEL: @tiny_scale(
// CHECK: aten.scaled_dot_product_attention(%q, %q, %q, scale=1.0e-06)
// CHECK-SAME: {fallback = "ttnn's attention needs a scale between 2**-12 and 2**12"}
