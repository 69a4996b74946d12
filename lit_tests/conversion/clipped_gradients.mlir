// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// ReLU6 lets the gradient through between its bounds, with no cast.
func.func @relu6(%dy: tensor<2x3xbf16>, %x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten.hardtanh_backward(%dy, %x, 0.0, 6.0) : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @relu6(
// CHECK-NOT: tt.typecast
// CHECK: %[[HIGH:.*]] = tt.ge(%[[X:.*]], 6.0)
// CHECK-NEXT: %[[BELOW:.*]] = tt.where(%[[HIGH]], 0.0,
// CHECK-NEXT: %[[LOW:.*]] = tt.le(%[[X]], 0.0)
// CHECK-NEXT: tt.where(%[[LOW]], 0.0, %[[BELOW]])

// -----

// A bound that bfloat16 cannot hold is compared in float32.
func.func @inexact_bound(%dy: tensor<2x3xbf16>, %x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten.hardtanh_backward(%dy, %x, 0.0, 0.7) : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @inexact_bound(
// CHECK: %[[WIDE:.*]] = tt.typecast(%{{.*}}, "f32")
// CHECK-NEXT: tt.ge(%[[WIDE]], 0.7)

// -----

// ReLU's gradient is one product in bfloat16, where zero times infinity is zero.
func.func @relu(%dy: tensor<2x3xbf16>, %x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
  %dx = aten.threshold_backward(%dy, %x, 0) : tensor<2x3xbf16>
  func.return %dx : tensor<2x3xbf16>
}
// CHECK-LABEL: @relu(
// CHECK: tt.multiply(%{{.*}}, %{{.*}}, input_tensor_b_activations=["gtz"])
