// RUN: ttc-opt %s --split-input-file -p 'convert-aten-to-tt{precision=bfloat16},dce' | filecheck %s

// An angle is float32 at any precision, and what is made of its cosine is not.
func.func @rotary(%positions: tensor<8x1xi64>, %rates: tensor<1x4xf32>, %x: tensor<8x4xf32>) -> tensor<8x4xf32> {
  %floats = aten._to_copy(%positions, dtype=torch.float32) : tensor<8x1xf32>
  %angles = aten.mm(%floats, %rates) : tensor<8x4xf32>
  %cosines = aten.cos(%angles) : tensor<8x4xf32>
  %y = aten.mul.Tensor(%x, %cosines) : tensor<8x4xf32>
  func.return %y : tensor<8x4xf32>
}
// CHECK-LABEL: @rotary(
// CHECK-NOT: bf16
// CHECK: %[[COS:.*]] = tt.cos({{.*}}xf32
// CHECK: tt.typecast(%[[COS]], "bf16")
// CHECK: tt.multiply({{.*}}xbf16

// -----

// A layer has rounded this one anyway.
func.func @after_a_layer(%x: tensor<8x32xf32>, %w: tensor<32x32xf32>) -> tensor<8x32xf32> {
  %angles = aten.mm(%x, %w) : tensor<8x32xf32>
  %y = aten.sin(%angles) : tensor<8x32xf32>
  func.return %y : tensor<8x32xf32>
}
// CHECK-LABEL: @after_a_layer(
// CHECK: tt.matmul({{.*}}xbf16
// CHECK: tt.sin({{.*}}xbf16
