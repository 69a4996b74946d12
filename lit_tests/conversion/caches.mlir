// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Writes into a tensor that stays on the device.

// One row goes through the kernel for caches, at a position that is surely in range.
func.func @row(%x: tensor<2x4x64x32xbf16> {tt.on_device}, %at: tensor<1xi64>, %new: tensor<2x4x1x32xbf16>) -> (tensor<2x4x64x32xbf16> {tt.on_device}) {
  %y = aten.index_put(%x, [none, none, %at], %new) : tensor<2x4x64x32xbf16>
  func.return %y : tensor<2x4x64x32xbf16>
}
// CHECK-LABEL: @row(
// CHECK: tt.check_indices(%at, -64, 64)
// CHECK: tt.remainder(
// CHECK: %[[Y:.*]] = tt.update_rows(%x,
// CHECK-NEXT: func.return %[[Y]]

// -----

// Five rows in a run touch at most two tiles of each matrix, which are read, changed and written back.
func.func @run(%x: tensor<2x128x32xbf16> {tt.on_device}, %new: tensor<2x5x32xbf16>) -> (tensor<2x128x32xbf16> {tt.on_device}) {
  %y = aten.slice_scatter(%x, %new, 1, 30, 35) : tensor<2x128x32xbf16>
  func.return %y : tensor<2x128x32xbf16>
}
// CHECK-LABEL: @run(
// CHECK-COUNT-2: tt.slice_tiles(
// CHECK: tt.scatter({{.*}} : !tt.tensor<1x2x64x32xbf16,
// CHECK: tt.update_blocks({{.*}} : !tt.tensor<8x1x32x32xbf16,

// -----

// Along an earlier dimension, each index stands for whole tiles.
func.func @blocks(%x: tensor<2x50x4x8xf32> {tt.on_device}, %at: tensor<3xi64>, %new: tensor<2x3x4x8xf32>) -> (tensor<2x50x4x8xf32> {tt.on_device}) {
  %y = aten.index_put(%x, [none, %at], %new) : tensor<2x50x4x8xf32>
  func.return %y : tensor<2x50x4x8xf32>
}
// CHECK-LABEL: @blocks(
// CHECK-NOT: tt.scatter
// CHECK: tt.update_blocks({{.*}} : !tt.tensor<100x1x4x8xf32,

// -----

// A tensor that is uploaded for each call has no buffer worth keeping.
func.func @plain(%x: tensor<2x64x32xbf16>, %at: tensor<1xi64>, %new: tensor<2x1x32xbf16>) -> tensor<2x64x32xbf16> {
  %y = aten.index_put(%x, [none, %at], %new) : tensor<2x64x32xbf16>
  func.return %y : tensor<2x64x32xbf16>
}
// CHECK-LABEL: @plain(
// CHECK-NOT: tt.update_rows
// CHECK: tt.where(
