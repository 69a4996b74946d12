// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// The gradients of convolution and pooling, which ttnn has no kernels for.

// The input's gradient is a transposed convolution.
func.func @input_gradient(
    %gradient: tensor<1x5x3x3xbf16>, %x: tensor<1x3x4x4xbf16>, %w: tensor<5x3x2x2xbf16>
) -> tensor<1x3x4x4xbf16> {
  %dx, %dw, %db = aten.convolution_backward(%gradient, %x, %w, [5], [1, 1], [0, 0], [1, 1], false, [0, 0], 1, [true, true, true])
      : tensor<1x3x4x4xbf16>, tensor<5x3x2x2xbf16>, tensor<5xbf16>
  func.return %dx : tensor<1x3x4x4xbf16>
}
// CHECK-LABEL: @input_gradient(
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: tt.conv_transpose2d(input_tensor=%{{.*}}, weight_tensor=%[[W]], in_channels=5, out_channels=3,

// -----

// The weight's gradient is the product of each tap's looked-up pixels with the result's gradient.
func.func @weight_gradient(
    %gradient: tensor<1x5x3x3xbf16>, %x: tensor<1x32x4x4xbf16>, %w: tensor<5x32x2x2xbf16>
) -> tensor<5x32x2x2xbf16> {
  %dx, %dw, %db = aten.convolution_backward(%gradient, %x, %w, [5], [1, 1], [0, 0], [1, 1], false, [0, 0], 1, [true, true, true])
      : tensor<1x32x4x4xbf16>, tensor<5x32x2x2xbf16>, tensor<5xbf16>
  func.return %dw : tensor<5x32x2x2xbf16>
}
// CHECK-LABEL: @weight_gradient(
// CHECK: %[[TAPS:.*]] = tt.embedding({{.*}} : !tt.tensor<4x9x32xbf16
// CHECK: %[[CHANNELS:.*]] = tt.permute(%[[TAPS]], [0, 2, 1])
// CHECK-NEXT: %[[PRODUCT:.*]] = tt.matmul(%[[CHANNELS]], %{{.*}}) : !tt.tensor<4x32x5xbf16
// CHECK-NEXT: %[[BY_TAP:.*]] = tt.reshape(%[[PRODUCT]], [2, 2, 32, 5])
// CHECK-NEXT: tt.permute(%[[BY_TAP]], [3, 2, 0, 1])

// -----

// The bias's gradient is a sum over the pixels.
func.func @bias_gradient(
    %gradient: tensor<1x5x3x3xbf16>, %x: tensor<1x3x4x4xbf16>, %w: tensor<5x3x2x2xbf16>
) -> tensor<5xbf16> {
  %dx, %dw, %db = aten.convolution_backward(%gradient, %x, %w, [5], [1, 1], [0, 0], [1, 1], false, [0, 0], 1, [true, true, true])
      : tensor<1x3x4x4xbf16>, tensor<5x3x2x2xbf16>, tensor<5xbf16>
  func.return %db : tensor<5xbf16>
}
// CHECK-LABEL: @bias_gradient(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[GRADIENT]], [0, 2, 3, 1])
// CHECK: %[[PIXELS:.*]] = tt.reshape(%[[NHWC]], [9, 5])
// CHECK: %[[SUM:.*]] = tt.sum(%[[PIXELS]], [-2])
// CHECK: %[[DB:.*]] = tt.reshape(%[[SUM]], [5])
// CHECK: tt.to_torch(%[[DB]],

// -----

// Max pooling gives each window's gradient to the tap whose position is the saved index.
func.func @max_pool(
    %gradient: tensor<1x3x2x2xbf16>, %x: tensor<1x3x4x4xbf16>, %indices: tensor<1x3x2x2xi64>
) -> tensor<1x3x4x4xbf16> {
  %dx = aten.max_pool2d_with_indices_backward(%gradient, %x, [2, 2], [2, 2], [0, 0], [1, 1], false, %indices)
      : tensor<1x3x4x4xbf16>
  func.return %dx : tensor<1x3x4x4xbf16>
}
// CHECK-LABEL: @max_pool(
// CHECK: %[[INDICES:.*]] = tt.from_torch(%indices,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[INDICES]], [0, 2, 3, 1])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[NHWC]], [4, 3])
// CHECK: %[[POSITIONS:.*]] = tt.from_torch(%{{.*}}, [4, 4, 1], "i32")
// CHECK: %[[SAVED:.*]] = tt.reshape(%[[ROWS]], [1, 4, 3])
// CHECK: %[[CHOSEN:.*]] = tt.eq(%[[SAVED]], %[[POSITIONS]])
// CHECK: %[[SHARES:.*]] = tt.where(%[[CHOSEN]], %{{.*}}, 0.0)
// CHECK: %[[TAPS:.*]] = tt.reshape(%[[SHARES]], [16, 3])
// CHECK: %[[WITH_ZEROS:.*]] = tt.pad(%[[TAPS]], {{\[\[}}0, 1], [0, 0]])
// CHECK: tt.embedding(%{{.*}}, %[[WITH_ZEROS]])

// -----

// With the indices of its own input, it looks for the first maximum again, and needs no integers.
func.func @own_indices(
    %gradient: tensor<1x3x2x2xbf16>, %x: tensor<1x3x4x4xbf16>, %indices: tensor<1x3x2x2xi64>
) -> tensor<1x3x4x4xbf16> {
  %dx = aten.max_pool2d_with_indices_backward(%gradient, %x, [2, 2], [2, 2], [0, 0], [1, 1], false, %indices) {own_indices}
      : tensor<1x3x4x4xbf16>
  func.return %dx : tensor<1x3x4x4xbf16>
}
// CHECK-LABEL: @own_indices(
// CHECK-NOT: tt.from_torch(%indices
// CHECK: tt.max_pool2d(
// CHECK: %[[CLAIMS:.*]] = tt.where(
// CHECK: %[[FIRST:.*]] = tt.gt(%[[CLAIMS]],
// CHECK: tt.where(%[[FIRST]],

// -----

// Average pooling shares each window's gradient equally among its four pixels.
func.func @avg_pool(%gradient: tensor<1x3x2x2xbf16>, %x: tensor<1x3x4x4xbf16>) -> tensor<1x3x4x4xbf16> {
  %dx = aten.avg_pool2d_backward(%gradient, %x, [2, 2], [2, 2], [0, 0], false, true, none) : tensor<1x3x4x4xbf16>
  func.return %dx : tensor<1x3x4x4xbf16>
}
// CHECK-LABEL: @avg_pool(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[DIVIDED:.*]] = tt.divide(%[[GRADIENT]], 4.0)
// CHECK: %[[NHWC:.*]] = tt.permute(%[[DIVIDED]], [0, 2, 3, 1])
// CHECK: %[[SHARES:.*]] = tt.reshape(%[[NHWC]], [4, 3])
// CHECK: %[[ONE_TAP:.*]] = tt.reshape(%[[SHARES]], [1, 4, 3])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[ONE_TAP]], [4, 3])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{.*}}, [1, 16], "ui32")
// CHECK: %[[WITH_ZEROS:.*]] = tt.pad(%[[ROWS]], {{\[\[}}0, 1], [0, 0]])
// CHECK: tt.embedding(%[[TABLE]], %[[WITH_ZEROS]])
