// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Convolution as a product with the looked-up windows, where ttnn's kernels cannot serve, as for integers or for
// many groups whose weight the device computes.

// The groups are the batch of one matmul. Each of the 8 windows is a row of 8 taps times 2 channels.
func.func @groups(%x: tensor<1x4x3x3x3xbf16>, %v: tensor<10x2x2x2x2xbf16>) -> tensor<1x10x2x2x2xbf16> {
  %w = aten.relu(%v) : tensor<10x2x2x2x2xbf16>
  %y = aten.convolution(%x, %w, none, [1, 1, 1], [0, 0, 0], [1, 1, 1], false, [0, 0, 0], 2) : tensor<1x10x2x2x2xbf16>
  func.return %y : tensor<1x10x2x2x2xbf16>
}
// CHECK-LABEL: @groups(
// CHECK: %[[WINDOWS:.*]] = tt.reshape(%{{\w+}}, [2, 8, 16])
// CHECK: %[[WEIGHT:.*]] = tt.reshape(%{{\w+}}, [2, 16, 5])
// CHECK-NEXT: %[[BY_GROUP:.*]] = tt.matmul(%[[WINDOWS]], %[[WEIGHT]])
// CHECK-NEXT: %[[BY_WINDOW:.*]] = tt.permute(%[[BY_GROUP]], [1, 0, 2])
// CHECK-NEXT: tt.reshape(%[[BY_WINDOW]], [8, 10])

// -----

// A depthwise convolution's matrices would fill one column of a tile, so it multiplies elementwise and sums the taps.
func.func @depthwise(%x: tensor<1x12x3x3x3xbf16>, %v: tensor<12x1x2x2x2xbf16>) -> tensor<1x12x2x2x2xbf16> {
  %w = aten.relu(%v) : tensor<12x1x2x2x2xbf16>
  %y = aten.convolution(%x, %w, none, [1, 1, 1], [0, 0, 0], [1, 1, 1], false, [0, 0, 0], 12) : tensor<1x12x2x2x2xbf16>
  func.return %y : tensor<1x12x2x2x2xbf16>
}
// CHECK-LABEL: @depthwise(
// CHECK: %[[TAPS:.*]] = tt.embedding(
// CHECK: %[[WEIGHT:.*]] = tt.reshape(%{{\w+}}, [8, 1, 12])
// CHECK-NEXT: %[[TERMS:.*]] = tt.multiply(%[[TAPS]], %[[WEIGHT]])
// CHECK-NEXT: tt.sum(%[[TERMS]], [-3])
