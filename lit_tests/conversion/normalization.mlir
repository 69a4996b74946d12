// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Layer, RMS, group and batch norm.

// ttnn's default epsilon is not PyTorch's, so the call states it.
func.func @layer_norm(%x: tensor<9x32xbf16>, %w: tensor<32xbf16>, %b: tensor<32xbf16>) -> tensor<9x32xbf16> {
  %y = aten.layer_norm(%x, [32], %w, %b) : tensor<9x32xbf16>
  func.return %y : tensor<9x32xbf16>
}
// CHECK-LABEL: @layer_norm(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[B:.*]] = tt.from_torch(%b,
// CHECK: %[[Y:.*]] = tt.layer_norm(%[[X]], weight=%[[W]], bias=%[[B]], epsilon=1.0e-05)
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn normalises over one dimension, so several are merged.
func.func @rms_norm(%x: tensor<9x4x8xbf16>) -> tensor<9x4x8xbf16> {
  %y = aten.rms_norm(%x, [4, 8]) : tensor<9x4x8xbf16>
  func.return %y : tensor<9x4x8xbf16>
}
// CHECK-LABEL: @rms_norm(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[X]], [9, 32])
// CHECK: %[[NORMALIZED:.*]] = tt.rms_norm(%[[ROWS]], epsilon=1.1920928955078125e-07)
// CHECK: %[[Y:.*]] = tt.reshape(%[[NORMALIZED]], [9, 4, 8])
// CHECK: tt.to_torch(%[[Y]],

// -----

// With few pixels, group norm is a layer norm with a row for each group, and then a scale for each channel.
func.func @group_norm(%x: tensor<2x6x5xf32>, %w: tensor<6xf32>) -> tensor<2x6x5xf32> {
  %y = aten.group_norm(%x, 3, %w) : tensor<2x6x5xf32>
  func.return %y : tensor<2x6x5xf32>
}
// CHECK-LABEL: @group_norm(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[GROUPS:.*]] = tt.reshape(%[[X]], [6, 10])
// CHECK: %[[NORMALIZED:.*]] = tt.layer_norm(%[[GROUPS]], epsilon=1.0e-05)
// CHECK: %[[CHANNELS:.*]] = tt.reshape(%[[NORMALIZED]], [2, 6, 5])
// CHECK: %[[SCALE:.*]] = tt.reshape(%[[W]], [6, 1])
// CHECK: %[[Y:.*]] = tt.multiply(%[[CHANNELS]], %[[SCALE]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// In inference, batch norm is one scale and one shift, which later passes can fold into a convolution.
func.func @batch_norm(
    %x: tensor<2x3xf32>, %w: tensor<3xf32>, %b: tensor<3xf32>, %mean: tensor<3xf32>, %var: tensor<3xf32>
) -> tensor<2x3xf32> {
  %y, %unused, %unused_too = aten._native_batch_norm_legit_no_training(%x, %w, %b, %mean, %var, 0.1, 1.0e-05)
      : tensor<2x3xf32>, tensor<0xf32>, tensor<0xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @batch_norm(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[B:.*]] = tt.from_torch(%b,
// CHECK: %[[MEAN:.*]] = tt.from_torch(%mean,
// CHECK: %[[VAR:.*]] = tt.from_torch(%var,
// CHECK: %[[POSITIVE:.*]] = tt.add(%[[VAR]], 1.0e-05)
// CHECK: %[[RSTD:.*]] = tt.rsqrt(%[[POSITIVE]])
// CHECK: %[[SCALE:.*]] = tt.multiply(%[[RSTD]], %[[W]])
// CHECK: %[[OFFSET:.*]] = tt.multiply(%[[MEAN]], %[[SCALE]])
// CHECK: %[[SHIFT:.*]] = tt.subtract(%[[B]], %[[OFFSET]])
// CHECK: %[[SCALED:.*]] = tt.multiply(%[[X]], %[[SCALE]])
// CHECK: %[[Y:.*]] = tt.add(%[[SCALED]], %[[SHIFT]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// An image is scaled with its channels last, where the scales are one row.
func.func @batch_norm_of_images(%x: tensor<2x3x4x5xf32>, %mean: tensor<3xf32>, %var: tensor<3xf32>) -> tensor<2x3x4x5xf32> {
  %y, %unused, %unused_too = aten._native_batch_norm_legit_no_training(%x, none, none, %mean, %var, 0.1, 1.0e-05)
      : tensor<2x3x4x5xf32>, tensor<0xf32>, tensor<0xf32>
  func.return %y : tensor<2x3x4x5xf32>
}
// CHECK-LABEL: @batch_norm_of_images(
// CHECK: %[[ROWS:.*]] = tt.reshape(%{{.*}}, [1, 1, 40, 3])
// CHECK: %[[SCALE:.*]] = tt.reshape(%{{.*}}, [1, 1, 1, 3])
// CHECK: tt.multiply(%[[ROWS]], %[[SCALE]])
