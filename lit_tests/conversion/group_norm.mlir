// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Group norm of images that are worth having channels last.

// ttnn's kernel takes bfloat16 in whole tiles, and its weight in rows of 32.
func.func @kernel(%x: tensor<2x64x8x4xbf16>, %w: tensor<64xbf16>) -> tensor<2x64x8x4xbf16> {
  %y = aten.group_norm(%x, 8, %w) : tensor<2x64x8x4xbf16>
  func.return %y : tensor<2x64x8x4xbf16>
}
// CHECK-LABEL: @kernel(
// CHECK: tt.permute(%{{.*}}, [0, 2, 3, 1])
// CHECK: %[[IMAGES:.*]] = tt.reshape(%{{.*}}, [2, 1, 32, 64])
// CHECK: %[[W:.*]] = tt.reshape(%{{.*}}, [1, 1, 2, 32])
// CHECK: tt.group_norm(%[[IMAGES]], weight=%[[W]], num_groups=8, epsilon=1.0e-05)

// -----

// Otherwise each channel's mean becomes its group's by a product. The images are centred twice.
func.func @general(%x: tensor<2x64x7x5xf32>) -> tensor<2x64x7x5xf32> {
  %y = aten.group_norm(%x, 8) : tensor<2x64x7x5xf32>
  func.return %y : tensor<2x64x7x5xf32>
}
// CHECK-LABEL: @general(
// CHECK: %[[IMAGES:.*]] = tt.reshape(%{{.*}}, [2, 1, 35, 64])
// CHECK: %[[OF_CHANNELS:.*]] = tt.mean(%[[IMAGES]], [-2])
// CHECK: %[[AVERAGING:.*]] = tt.from_torch(%{{.*}}, [64, 64], "f32")
// CHECK: %[[MEAN:.*]] = tt.matmul(%[[OF_CHANNELS]], %[[AVERAGING]])
// CHECK: %[[CENTRED:.*]] = tt.subtract(%[[IMAGES]], %[[MEAN]])
// CHECK: tt.subtract(%[[CENTRED]],
// CHECK: tt.rsqrt(

// -----

// With one channel in each group, there is no product.
func.func @instance_norm(%x: tensor<1x64x32xbf16>) -> tensor<1x64x32xbf16> {
  %y = aten.group_norm(%x, 64) : tensor<1x64x32xbf16>
  func.return %y : tensor<1x64x32xbf16>
}
// CHECK-LABEL: @instance_norm(
// CHECK-NOT: tt.matmul
// CHECK: %[[MEAN:.*]] = tt.mean(%[[IMAGES:.*]], [-2])
// CHECK-NEXT: tt.subtract(%[[IMAGES]], %[[MEAN]])

// -----

// A kernel that ttnn has rejected gives way to the general form.
builtin.module attributes {tt.rejected = [#tt.rejection<none, "tt.group_norm", shares_l1=true>]} {
  func.func @rejected(%x: tensor<2x64x8x4xbf16>) -> tensor<2x64x8x4xbf16> {
    %y = aten.group_norm(%x, 8) : tensor<2x64x8x4xbf16>
    func.return %y : tensor<2x64x8x4xbf16>
  }
}
// CHECK-LABEL: @rejected(
// CHECK-NOT: tt.group_norm(
// CHECK: tt.rsqrt(
