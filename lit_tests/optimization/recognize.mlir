// RUN: ttc-opt %s -p aten-recognize | filecheck %s

// CHECK-LABEL: @gelu
func.func @gelu(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK-NEXT: aten.gelu(%x)
  // CHECK-NEXT: func.return
  %0 = aten.div.Tensor(%x, 1.4142135623730951) : tensor<4xf32>
  %1 = aten.erf(%0) : tensor<4xf32>
  %2 = aten.add.Tensor(%1, 1.0) : tensor<4xf32>
  %3 = aten.mul.Tensor(%x, 0.5) : tensor<4xf32>
  %4 = aten.mul.Tensor(%3, %2) : tensor<4xf32>
  func.return %4 : tensor<4xf32>
}

// CHECK-LABEL: @rms_norm
func.func @rms_norm(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  // CHECK-NEXT: aten.rms_norm(%x, [4], eps=0.25)
  // CHECK-NEXT: func.return
  %0 = aten.pow.Tensor_Scalar(%x, 2) : tensor<2x4xf32>
  %1 = aten.mean.dim(%0, [-1], true) : tensor<2x1xf32>
  %2 = aten.add.Tensor(%1, 0.25) : tensor<2x1xf32>
  %3 = aten.rsqrt(%2) : tensor<2x1xf32>
  %4 = aten.mul.Tensor(%x, %3) : tensor<2x4xf32>
  func.return %4 : tensor<2x4xf32>
}

// CHECK-LABEL: @attention
func.func @attention(%q: tensor<2x5x8xbf16>, %k: tensor<2x8x5xbf16>, %v: tensor<2x5x8xbf16>) -> tensor<2x5x8xbf16> {
  // CHECK-NEXT: %0 = aten.permute(%k,
  // CHECK-NEXT: aten.scaled_dot_product_attention(%q, %0, %v, scale=0.25)
  // CHECK-NEXT: func.return
  %0 = aten.matmul(%q, %k) : tensor<2x5x5xbf16>
  %1 = aten.div.Tensor(%0, 4) : tensor<2x5x5xbf16>
  %2 = aten._softmax(%1, -1, false) : tensor<2x5x5xbf16>
  %3 = aten.matmul(%2, %v) : tensor<2x5x8xbf16>
  func.return %3 : tensor<2x5x8xbf16>
}

// A key that masked_fill hides may be NaN, and the kernel only adds its mask. So such keys become zeros.
// CHECK-LABEL: @filled_scores
func.func @filled_scores(%q: tensor<2x5x8xbf16>, %k: tensor<2x8x5xbf16>, %v: tensor<2x5x8xbf16>, %visible: tensor<5xi1>) -> tensor<2x5x8xbf16> {
  // CHECK: %[[KEPT:.*]] = aten.reshape(%visible, [5, 1])
  // CHECK: %[[KEYS:.*]] = aten.where.self(%[[KEPT]],
  // CHECK: aten.scaled_dot_product_attention(%q, %[[KEYS]], %v, %visible,
  %0 = aten.matmul(%q, %k) : tensor<2x5x5xbf16>
  %1 = aten.scalar_tensor(-inf, dtype=torch.bfloat16) : tensor<bf16>
  %2 = aten.where.self(%visible, %0, %1) : tensor<2x5x5xbf16>
  %3 = aten._softmax(%2, -1, false) : tensor<2x5x5xbf16>
  %4 = aten.matmul(%3, %v) : tensor<2x5x8xbf16>
  func.return %4 : tensor<2x5x8xbf16>
}

// The masks are added to each other, in the shape of the scores.
// CHECK-LABEL: @two_masks
func.func @two_masks(%q: tensor<4x5x8xbf16>, %k: tensor<4x8x5xbf16>, %v: tensor<4x5x8xbf16>, %bias: tensor<5x5xbf16>, %mask: tensor<2x1x5x5xbf16>) -> tensor<4x5x8xbf16> {
  // CHECK: %[[WIDE:.*]] = aten.expand(%mask, [2, 2, 5, 5])
  // CHECK-NEXT: %[[MASK:.*]] = aten.reshape(%[[WIDE]], [4, 5, 5])
  // CHECK-NEXT: %[[SUM:.*]] = aten.add.Tensor(%bias, %[[MASK]])
  // CHECK-NEXT: aten.scaled_dot_product_attention({{.*}}%[[SUM]]
  %0 = aten.bmm(%q, %k) : tensor<4x5x5xbf16>
  %1 = aten.add.Tensor(%0, %bias) : tensor<4x5x5xbf16>
  %2 = aten.view(%1, [2, 2, 5, 5]) : tensor<2x2x5x5xbf16>
  %3 = aten.add.Tensor(%2, %mask) : tensor<2x2x5x5xbf16>
  %4 = aten.view(%3, [4, 5, 5]) : tensor<4x5x5xbf16>
  %5 = aten._softmax(%4, -1, false) : tensor<4x5x5xbf16>
  %6 = aten.bmm(%5, %v) : tensor<4x5x8xbf16>
  func.return %6 : tensor<4x5x8xbf16>
}

// Adding +0 stays, since it changes -0.
// CHECK-LABEL: @needless
func.func @needless(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK-NEXT: aten.add.Tensor(%x, 0)
  // CHECK-NEXT: func.return
  %0 = aten.div.Tensor(%x, 1.0) : tensor<4xf32>
  %1 = aten.mul.Tensor(%0, 1) : tensor<4xf32>
  %2 = aten.sub.Tensor(%1, 0.0) : tensor<4xf32>
  %3 = aten.add.Tensor(%2, 0) : tensor<4xf32>
  func.return %3 : tensor<4xf32>
}

// The gradient of max pooling is marked if its indices are those of its own input.
func.func @own_indices(%gradient: tensor<1x3x2x2xbf16>, %x: tensor<1x3x4x4xbf16>) -> tensor<1x3x4x4xbf16> {
  %y, %indices = aten.max_pool2d_with_indices(%x, [2, 2], [2, 2]) : tensor<1x3x2x2xbf16>, tensor<1x3x2x2xi64>
  %dx = aten.max_pool2d_with_indices_backward(%gradient, %x, [2, 2], [2, 2], [0, 0], [1, 1], false, %indices)
      : tensor<1x3x4x4xbf16>
  func.return %dx : tensor<1x3x4x4xbf16>
}
// CHECK-LABEL: @own_indices(
// CHECK: aten.max_pool2d_with_indices_backward({{.*}}) {own_indices}
