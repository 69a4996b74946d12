// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Bilinear interpolation.

// ttnn's kernel takes bfloat16, with channels that fill whole tiles.
func.func @kernel(%x: tensor<1x3x5x7xbf16>, %grid: tensor<1x4x6x2xbf16>) -> tensor<1x3x4x6xbf16> {
  %y = aten.grid_sampler_2d(%x, %grid, 0, 0, true) : tensor<1x3x4x6xbf16>
  func.return %y : tensor<1x3x4x6xbf16>
}
// CHECK-LABEL: @kernel(
// CHECK: %[[GRID:.*]] = tt.from_torch(%grid,
// CHECK: %[[IMAGES:.*]] = tt.pad(%{{.*}}, {{\[\[}}0, 29]])
// CHECK: %[[SAMPLED:.*]] = tt.grid_sample(%[[IMAGES]], %[[GRID]], align_corners=true)
// CHECK: tt.slice(%[[SAMPLED]], [0, 0, 0, 0], [1, 4, 6, 3],

// -----

// It has only zeros outside the image. For the border, the points are moved inside.
func.func @border(%x: tensor<1x32x5x7xbf16>, %grid: tensor<1x4x6x2xbf16>) -> tensor<1x32x4x6xbf16> {
  %y = aten.grid_sampler_2d(%x, %grid, 0, 1, false) : tensor<1x32x4x6xbf16>
  func.return %y : tensor<1x32x4x6xbf16>
}
// CHECK-LABEL: @border(
// CHECK: %[[INSIDE:.*]] = tt.maximum({{.*}}) : !tt.tensor<1x4x6x2xf32
// CHECK: tt.grid_sample(%{{.*}}, %[[INSIDE]], align_corners=false)

// -----

// Float32 keeps its digits: four pixels are gathered for each of the 24 points.
func.func @float32(%x: tensor<1x3x5x7xf32>, %grid: tensor<1x4x6x2xf32>) -> tensor<1x3x4x6xf32> {
  %y = aten.grid_sampler_2d(%x, %grid, 0, 0, false) : tensor<1x3x4x6xf32>
  func.return %y : tensor<1x3x4x6xf32>
}
// CHECK-LABEL: @float32(
// CHECK: tt.gather({{.*}}) : !tt.tensor<96x3xf32
// CHECK: tt.sum(%{{.*}}, [-3])

// -----

// The kernel that enlarges needs L1 that was set aside when the device opened.
builtin.module attributes {tt.target = #tt.target<wormhole, l1_small=16384>} {
  func.func @enlarge(%x: tensor<1x32x5x7xbf16>) -> tensor<1x32x10x21xbf16> {
    %y = aten.upsample_bilinear2d(%x, [10, 21], false) : tensor<1x32x10x21xbf16>
    func.return %y : tensor<1x32x10x21xbf16>
  }
}
// CHECK-LABEL: @enlarge(
// CHECK: tt.upsample_bilinear(%{{.*}}, [2, 3])
