// RUN: ttc-opt %s -p convert-aten-to-tt,dce | filecheck %s

// CHECK-LABEL: @linear
func.func @linear(%x: tensor<2x3xf32>, %w: tensor<5x3xf32>, %b: tensor<5xf32>) -> tensor<2x5xf32> {
  // CHECK: %[[W:.*]] = tt.permute({{.*}}, [1, 0])
  // CHECK-NEXT: tt.linear(%0, %[[W]], bias=%{{.*}})
  %0 = aten.linear(%x, %w, %b) : tensor<2x5xf32>
  func.return %0 : tensor<2x5xf32>
}

// ttnn's defaults are not PyTorch's.
// CHECK-LABEL: @defaults
func.func @defaults(%x: tensor<1x1x9x32xbf16>) -> tensor<1x1x9x32xbf16> {
  // CHECK: tt.attention({{.*}}, is_causal=false, scale=0.176
  // CHECK: tt.layer_norm({{.*}}, epsilon=1.0e-05)
  %0 = aten.scaled_dot_product_attention(%x, %x, %x) : tensor<1x1x9x32xbf16>
  %1 = aten.layer_norm(%0, [32]) : tensor<1x1x9x32xbf16>
  func.return %1 : tensor<1x1x9x32xbf16>
}

// CHECK-LABEL: @loss
func.func @loss(%x: tensor<5x10xbf16>, %y: tensor<5xi64>) -> tensor<bf16> {
  // CHECK: tt.check_indices(%y, 0, 10, -100)
  // CHECK-NEXT: %[[DIVISOR:.*]] = tt.empty
  // CHECK-NEXT: tt.nll_loss(%0, %1, "mean", divisor_tensor=%[[DIVISOR]], ignore_index=-100)
  %0 = aten.nll_loss_nd(%x, %y) : tensor<bf16>
  func.return %0 : tensor<bf16>
}

// CHECK-LABEL: @pooling
func.func @pooling(%x: tensor<2x3x4x4xbf16>) -> tensor<2x3x2x2xbf16> {
  // CHECK: tt.permute(%0, [0, 2, 3, 1])
  // CHECK-NEXT: tt.reshape(%1, [1, 1, 32, 3])
  // CHECK-NEXT: tt.max_pool2d(%2, {{.*}}kernel_size=[2, 2], stride=[2, 2]
  %0 = aten.max_pool2d(%x, [2]) : tensor<2x3x2x2xbf16>
  func.return %0 : tensor<2x3x2x2xbf16>
}
