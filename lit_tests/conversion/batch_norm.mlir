// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Batch norm in training, and its gradients.

// The variance is that of the centred rows, and one op scales and shifts those.
func.func @by_the_batch(%x: tensor<2x3x4x5xf32>, %w: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<2x3x4x5xf32> {
  %y, %mean, %rstd = aten._native_batch_norm_legit.no_stats(%x, %w, %b, true, 0.1, 1.0e-05)
      : tensor<2x3x4x5xf32>, tensor<3xf32>, tensor<3xf32>
  func.return %y : tensor<2x3x4x5xf32>
}
// CHECK-LABEL: @by_the_batch(
// CHECK: %[[ROWS:.*]] = tt.reshape(%{{.*}}, [1, 1, 40, 3])
// CHECK-NEXT: %[[MEAN:.*]] = tt.mean(%[[ROWS]], [-2])
// CHECK-NEXT: %[[CENTRED:.*]] = tt.subtract(%[[ROWS]], %[[MEAN]])
// CHECK-NEXT: tt.multiply(%[[CENTRED]], %[[CENTRED]])
// CHECK: tt.addcmul(%{{.*}}, %[[CENTRED]], %{{.*}})

// -----

// The running variance moves by the momentum towards the unbiased one, which for two rows is twice as large.
func.func @running_variance(%x: tensor<2x3xf32>, %mean: tensor<3xf32>, %var: tensor<3xf32>) -> tensor<3xf32> {
  %y, %batch_mean, %rstd, %new_mean, %new_var = aten._native_batch_norm_legit_functional(%x, none, none, %mean, %var, true, 0.25, 1.0e-05)
      : tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
  func.return %new_var : tensor<3xf32>
}
// CHECK-LABEL: @running_variance(
// CHECK: tt.mean(
// CHECK: %[[BATCH_VAR:.*]] = tt.mean(
// CHECK-NEXT: %[[UNBIASED:.*]] = tt.multiply(%[[BATCH_VAR]], 2.0)
// CHECK: tt.lerp(%{{.*}}, %[[UNBIASED]], 0.25)

// -----

// Each of the eight rows gives up its share of the gradients of the mean and of the variance.
func.func @gradient(%dy: tensor<8x3xbf16>, %x: tensor<8x3xbf16>, %mean: tensor<3xbf16>, %rstd: tensor<3xbf16>) -> tensor<8x3xbf16> {
  %dx, %dw, %db = aten.native_batch_norm_backward(%dy, %x, none, none, none, %mean, %rstd, true, 1.0e-05, [true, true, true])
      : tensor<8x3xbf16>, tensor<3xbf16>, tensor<3xbf16>
  func.return %dx : tensor<8x3xbf16>
}
// CHECK-LABEL: @gradient(
// CHECK-NOT: tt.typecast
// CHECK: %[[CENTRED:.*]] = tt.subtract(
// CHECK-NEXT: %[[TOTAL:.*]] = tt.sum(
// CHECK: %[[SHARES:.*]] = tt.addcmul(%[[TOTAL]], %[[CENTRED]],
// CHECK-NEXT: tt.addcmul(%{{.*}}, %[[SHARES]], %{{.*}}, value=-0.125)
