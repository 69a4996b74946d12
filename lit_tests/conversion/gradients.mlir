// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// The gradients of activations and of softmax.

// gelu's gradient is one call, which names the variant.
func.func @gelu(%gradient: tensor<2x3xbf16>, %x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten.gelu_backward(%gradient, %x, approximate="tanh") : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @gelu(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[DX:.*]] = tt.gelu_bw(%[[GRADIENT]], %[[X]], variant="Tanh")
// CHECK: tt.to_torch(%[[DX]],

// -----

// silu's gradient is `dy * s * (1 + x * (1 - s))`, with one sigmoid `s`.
func.func @silu(%gradient: tensor<1x3xbf16>, %x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten.silu_backward(%gradient, %x) : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @silu(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[S:.*]] = tt.sigmoid(%[[X]])
// CHECK: %[[REST:.*]] = tt.multiply(%[[X]], %[[S]], input_tensor_b_activations=["one_minus"], activations=["plus_one"])
// CHECK: %[[GATED:.*]] = tt.multiply(%[[GRADIENT]], %[[S]])
// CHECK: %[[DX:.*]] = tt.multiply(%[[GATED]], %[[REST]])
// CHECK: tt.to_torch(%[[DX]],

// -----

// The kernel for softmax serves for bfloat16 along the last dimension, and takes the output first.
func.func @softmax(%gradient: tensor<2x3xbf16>, %y: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten._softmax_backward_data(%gradient, %y, -1, torch.bfloat16) : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @softmax(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[DX:.*]] = tt.softmax_backward(%[[Y]], %[[GRADIENT]])
// CHECK: tt.to_torch(%[[DX]],

// -----

// Any other softmax gradient is `y * (dy - sum(dy * y))`.
func.func @softmax_float32(%gradient: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %dx = aten._softmax_backward_data(%gradient, %y, 0, torch.float32) : tensor<2x3xf32>
  func.return %dx : tensor<2x3xf32>
}
// CHECK-LABEL: @softmax_float32(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[PRODUCT:.*]] = tt.multiply(%[[GRADIENT]], %[[Y]])
// CHECK: %[[TOTAL:.*]] = tt.sum(%[[PRODUCT]], [-2])
// CHECK: %[[DIFFERENCE:.*]] = tt.subtract(%[[GRADIENT]], %[[TOTAL]])
// CHECK: %[[DX:.*]] = tt.multiply(%[[Y]], %[[DIFFERENCE]])
// CHECK: tt.to_torch(%[[DX]],
