// RUN: ttc-opt %s --split-input-file --verify-diagnostics

// An elementwise op keeps its operand's shape and dtype.
func.func @forward(%x: tensor<8x64xf32>) {
  // expected-error @below {{aten.relu: the result must be tensor<8x64xf32>, not tensor<64x8xi32>}}
  %0 = aten.relu(%x) : tensor<64x8xi32>
  func.return
}

// -----

// Operands broadcast. A tensor of rank 0 does not widen a tensor of its own category.
func.func @forward(%x: tensor<2x1xbf16>, %y: tensor<3xbf16>, %s: tensor<f32>) {
  %0 = aten.add.Tensor(%x, %y) : tensor<2x3xbf16>
  // expected-error @below {{the result must be tensor<2x3xbf16>}}
  %1 = aten.mul.Tensor(%0, %s) : tensor<2x3xf32>
  func.return
}

// -----

// A Python float makes integers PyTorch's default dtype, which can be any float.
func.func @forward(%x: tensor<4xi64>, %n: f64) {
  %0 = aten.mul.Tensor(%x, 0.5) : tensor<4xf32>
  %1 = aten.mul.Tensor(%x, %n) : tensor<4xbf16>
  // expected-error @below {{the result must be tensor<4xf32>}}
  %2 = aten.mul.Tensor(%x, %n) : tensor<4xi64>
  func.return
}

// -----

// Each result is checked.
func.func @forward(%x: tensor<2x3xf32>) {
  // expected-error @below {{aten.max.dim: result #1 must be tensor<2xi64>}}
  %values, %indices = aten.max.dim(%x, 1) : tensor<2xf32>, tensor<2xi32>
  func.return
}

// -----

// A size that depends on a run-time number can be any size.
func.func @forward(%x: tensor<8x3xf32>, %n: i64) {
  %0 = aten.slice.Tensor(%x, 0, %n) : tensor<2x3xf32>
  // expected-error @below {{the result must be tensor<?x3xf32>}}
  %1 = aten.slice.Tensor(%x, 0, %n) : tensor<2x4xf32>
  func.return
}

// -----

// A stride changes the size of a convolution's result.
func.func @forward(%x: tensor<1x3x8x8xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error @below {{the result must be tensor<1x4x4x4xf32>}}
  %0 = aten.convolution(%x, %w, none, [2, 2], [1, 1], [1, 1], false, [0, 0], 1) : tensor<1x4x8x8xf32>
  func.return
}

// -----

// Arguments that have no result are refused too.
func.func @forward(%x: tensor<2x3xf32>) {
  // expected-error @below {{aten.mm: cannot multiply [2, 3] by [2, 3]}}
  %0 = aten.mm(%x, %x) : tensor<2x3xf32>
  func.return
}

// -----

func.func @forward(%x: tensor<2xf32>) {
  // expected-error @below {{aten.view: cannot reshape [2] to [3]}}
  %0 = aten.view(%x, [3]) : tensor<3xf32>
  func.return
}

// -----

func.func @forward(%x: tensor<2xf32>) {
  // expected-error @below {{its arguments do not fit its operands, (tensor<2xf32>)}}
  %0 = aten.im2col(%x, [1, 1], [1, 1], [0, 0], [1, 1]) : tensor<2xf32>
  func.return
}
