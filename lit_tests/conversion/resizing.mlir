// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Enlarging by whole factors repeats each pixel, which ttnn does with the channels last.
func.func @whole_factors(%x: tensor<1x3x4x4xbf16>) -> tensor<1x3x8x12xbf16> {
  %y = aten.upsample_nearest2d(%x, [8, 12]) : tensor<1x3x8x12xbf16>
  func.return %y : tensor<1x3x8x12xbf16>
}
// CHECK-LABEL: @whole_factors(
// CHECK: %[[NHWC:.*]] = tt.permute(%{{.*}}, [0, 2, 3, 1])
// CHECK: %[[LARGER:.*]] = tt.upsample(%[[NHWC]], [2, 3]) : !tt.tensor<1x8x12x3xbf16, row_major, dram>
// CHECK: tt.permute(%[[LARGER]], [0, 3, 1, 2])

// -----

// For any other resizing, the host runs PyTorch's own op once, on a probe, to learn where each pixel goes.
// For nearest, the probe is an image of pixel numbers, and the result is the table of an embedding.
func.func @nearest(%x: tensor<1x3x4x4xbf16>) -> tensor<1x3x6x6xbf16> {
  %y = aten.upsample_nearest2d(%x, [6, 6]) : tensor<1x3x6x6xbf16>
  func.return %y : tensor<1x3x6x6xbf16>
}
// CHECK-LABEL: @nearest(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[NUMBERS:.*]] = aten.arange.start_step(0, 16, dtype=torch.float32) {once}
// CHECK: %[[PROBE:.*]] = aten.reshape(%[[NUMBERS]], [1, 1, 4, 4]) {once}
// CHECK: %[[RESIZED:.*]] = aten.upsample_nearest2d(%[[PROBE]], [6, 6]) {once}
// CHECK: %[[SOURCES:.*]] = aten._to_copy(%[[RESIZED]], dtype=torch.int64) {once}
// CHECK: %[[IN_BATCH:.*]] = aten.add.Tensor(%[[SOURCES]], %{{.*}}) {once}
// CHECK: %[[FLAT:.*]] = aten.reshape(%[[IN_BATCH]], [1, 36]) {once}
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[PIXELS:.*]] = tt.reshape(%[[NHWC]], [16, 3])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%[[FLAT]], [1, 36], "ui32")
// CHECK: %[[PICKED:.*]] = tt.embedding(%[[TABLE]], %[[PIXELS]])
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[PICKED]], [1, 6, 6, 3])
// CHECK: %[[Y:.*]] = tt.permute(%[[IMAGE]], [0, 3, 1, 2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// An embedding would round float32, so that is gathered along the height, and then along the width.
func.func @nearest_float32(%x: tensor<1x3x4x4xf32>) -> tensor<1x3x6x7xf32> {
  %y = aten.upsample_nearest2d(%x, [6, 7]) : tensor<1x3x6x7xf32>
  func.return %y : tensor<1x3x6x7xf32>
}
// CHECK-LABEL: @nearest_float32(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[RESIZED:.*]] = aten.upsample_nearest2d(%{{.*}}, [6, 7]) {once}
// CHECK: %[[SOURCES:.*]] = aten._to_copy(%[[RESIZED]], dtype=torch.int64) {once}
// CHECK: aten.amin(%[[SOURCES]], [0, 1, 3]) {once}
// CHECK: %[[HEIGHT_FIRST:.*]] = tt.permute(%[[X]], [2, 0, 1, 3])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[HEIGHT_FIRST]], [4, 12])
// CHECK: tt.gather(%[[ROWS]], -2, %{{.*}})
// CHECK: aten.amin(%[[SOURCES]], [0, 1, 2]) {once}
// CHECK: %[[WIDTH_FIRST:.*]] = tt.permute(%{{.*}}, [3, 0, 1, 2])
// CHECK: %[[COLUMNS:.*]] = tt.reshape(%[[WIDTH_FIRST]], [4, 18])
// CHECK: %[[WIDER:.*]] = tt.gather(%[[COLUMNS]], -2, %{{.*}})
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[WIDER]], [7, 1, 3, 6])
// CHECK: %[[Y:.*]] = tt.permute(%[[IMAGE]], [1, 2, 3, 0])
// CHECK: tt.to_torch(%[[Y]],

// -----

// For interpolation, the probe is an identity matrix, and each dimension that changes is multiplied by the result.
func.func @bilinear(%x: tensor<1x3x4x4xf32>) -> tensor<1x3x4x6xf32> {
  %y = aten.upsample_bilinear2d(%x, [4, 6], false) : tensor<1x3x4x6xf32>
  func.return %y : tensor<1x3x4x6xf32>
}
// CHECK-LABEL: @bilinear(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[IDENTITY:.*]] = aten.eye(4, dtype=torch.float32) {once}
// CHECK: %[[PROBE:.*]] = aten.reshape(%[[IDENTITY]], [4, 1, 1, 4]) {once}
// CHECK: %[[RESIZED:.*]] = aten.upsample_bilinear2d(%[[PROBE]], [1, 6], false) {once}
// CHECK: %[[HOST:.*]] = aten.mean.dim(%[[RESIZED]], [1, 2]) {once}
// CHECK: %[[MATRIX:.*]] = tt.from_torch(%[[HOST]], [4, 6], "f32")
// CHECK: %[[Y:.*]] = tt.matmul(%[[X]], %[[MATRIX]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// The gradient's matrix comes from PyTorch's gradient op in the same way.
func.func @bilinear_backward(%gradient: tensor<1x3x4x6xf32>) -> tensor<1x3x4x4xf32> {
  %dx = aten.upsample_bilinear2d_backward(%gradient, [4, 6], [1, 3, 4, 4], false) : tensor<1x3x4x4xf32>
  func.return %dx : tensor<1x3x4x4xf32>
}
// CHECK-LABEL: @bilinear_backward(
// CHECK: %[[GRADIENT:.*]] = tt.from_torch(%gradient,
// CHECK: %[[IDENTITY:.*]] = aten.eye(6, dtype=torch.float32) {once}
// CHECK: %[[PROBE:.*]] = aten.reshape(%[[IDENTITY]], [6, 1, 1, 6]) {once}
// CHECK: %[[RESIZED:.*]] = aten.upsample_bilinear2d_backward(%[[PROBE]], [1, 6], [6, 1, 1, 4], false) {once}
// CHECK: %[[HOST:.*]] = aten.sum.dim_IntList(%[[RESIZED]], [1, 2]) {once}
// CHECK: %[[MATRIX:.*]] = tt.from_torch(%[[HOST]], [6, 4], "f32")
// CHECK: %[[DX:.*]] = tt.matmul(%[[GRADIENT]], %[[MATRIX]])
// CHECK: tt.to_torch(%[[DX]],

// -----

// A dimension whose matrix would be too large falls back.
func.func @too_wide(%x: tensor<1x1x1x5000xf32>) -> tensor<1x1x1x6000xf32> {
  %y = aten.upsample_bilinear2d(%x, [1, 6000], false) : tensor<1x1x1x6000xf32>
  func.return %y : tensor<1x1x1x6000xf32>
}
// CHECK-LABEL: @too_wide(
// CHECK: aten.upsample_bilinear2d(%x, [1, 6000], false)
// CHECK-SAME: {fallback = "resizing takes a matrix for each dimension, of at most 16777216 elements"}
