// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// The host splits an input and joins a result. In between, the parts stay on the device.
func.func @conjugate(%z: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %c = aten._conj(%z) : tensor<4xcomplex<f32>>
  %y = aten.mul.Tensor(%c, 2.0) : tensor<4xcomplex<f32>>
  func.return %y : tensor<4xcomplex<f32>>
}
// CHECK-LABEL: @conjugate(
// CHECK: tt.split_complex(%z) : tensor<4xf32>, tensor<4xf32>
// CHECK: %[[NEGATED:.*]] = tt.neg(
// CHECK-NEXT: tt.multiply(
// CHECK-NEXT: tt.multiply(%[[NEGATED]], 2.0)
// CHECK: tt.join_complex(

// -----

// The host takes a weight apart once.
func.func @weight(%x: tensor<4xf32>, %w: tensor<4xcomplex<f32>> {tt.weight = "w"}) -> tensor<4xcomplex<f32>> {
  %y = aten.mul.Tensor(%x, %w) : tensor<4xcomplex<f32>>
  func.return %y : tensor<4xcomplex<f32>>
}
// CHECK-LABEL: @weight(
// CHECK: aten.real(%{{.*}}) {once}
// CHECK: aten.imag(%{{.*}}) {once}
// CHECK-COUNT-2: tt.multiply(
// CHECK-NOT: tt.multiply(

// -----

// A transform is a product for each part, of six blocks of digits.
func.func @transform(%x: tensor<2x32xf32>) -> tensor<2x17xcomplex<f32>> {
  %y = aten._fft_r2c(%x, [1], 0, true) : tensor<2x17xcomplex<f32>>
  func.return %y : tensor<2x17xcomplex<f32>>
}
// CHECK-LABEL: @transform(
// CHECK: aten._fft_r2c({{.*}} {once}
// CHECK: %[[DIGITS:.*]] = tt.concat({{.*}} : !tt.tensor<2x192xf32
// CHECK: tt.matmul(%[[DIGITS]],
// CHECK: tt.matmul(%[[DIGITS]],

// -----

func.func @no_formula(%z: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %y = aten.acosh(%z) : tensor<4xcomplex<f32>>
  func.return %y : tensor<4xcomplex<f32>>
}
// CHECK-LABEL: @no_formula(
// CHECK: {fallback = "ttc has no lowering for aten.acosh of complex numbers"}
