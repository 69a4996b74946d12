// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Linear layers and matrix products.

// ttnn.linear takes the weight transposed.
func.func @linear(%x: tensor<2x8xf32>, %w: tensor<5x8xf32>, %b: tensor<5xf32>) -> tensor<2x5xf32> {
  %y = aten.linear(%x, %w, %b) : tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}
// CHECK-LABEL: @linear(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[B:.*]] = tt.from_torch(%b,
// CHECK: %[[TRANSPOSED:.*]] = tt.permute(%[[W]], [1, 0])
// CHECK: %[[Y:.*]] = tt.linear(%[[X]], %[[TRANSPOSED]], bias=%[[B]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.linear is reported to use only the first row of a bias, so one of several rows is added afterwards.
func.func @bias_of_several_rows(%b: tensor<2x5xf32>, %x: tensor<2x8xf32>, %w: tensor<8x5xf32>) -> tensor<2x5xf32> {
  %y = aten.addmm(%b, %x, %w) : tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}
// CHECK-LABEL: @bias_of_several_rows(
// CHECK: %[[B:.*]] = tt.from_torch(%b,
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[PRODUCT:.*]] = tt.linear(%[[X]], %[[W]])
// CHECK: %[[Y:.*]] = tt.add(%[[PRODUCT]], %[[B]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.matmul needs equal batches, so they are broadcast first.
func.func @broadcast_batch(%x: tensor<1x2x8xf32>, %y: tensor<4x8x5xf32>) -> tensor<4x2x5xf32> {
  %product = aten.matmul(%x, %y) : tensor<4x2x5xf32>
  func.return %product : tensor<4x2x5xf32>
}
// CHECK-LABEL: @broadcast_batch(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[REPEATED:.*]] = tt.repeat(%[[X]], [4, 1, 1])
// CHECK: %[[PRODUCT:.*]] = tt.matmul(%[[REPEATED]], %[[Y]])
// CHECK: tt.to_torch(%[[PRODUCT]],

// -----

// A vector on the right is a matrix of one column.
func.func @vector(%x: tensor<2x8xf32>, %v: tensor<8xf32>) -> tensor<2xf32> {
  %product = aten.matmul(%x, %v) : tensor<2xf32>
  func.return %product : tensor<2xf32>
}
// CHECK-LABEL: @vector(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[V:.*]] = tt.from_torch(%v,
// CHECK: %[[COLUMN:.*]] = tt.reshape(%[[V]], [8, 1])
// CHECK: %[[MATRIX:.*]] = tt.matmul(%[[X]], %[[COLUMN]])
// CHECK: %[[PRODUCT:.*]] = tt.reshape(%[[MATRIX]], [2])
// CHECK: tt.to_torch(%[[PRODUCT]],

// -----

// The matrix unit keeps three digits of a float32, so a product of very few terms is elementwise work.
func.func @few_terms(%x: tensor<3x2xf32>, %y: tensor<2x5xf32>) -> tensor<3x5xf32> {
  %product = aten.mm(%x, %y) : tensor<3x5xf32>
  func.return %product : tensor<3x5xf32>
}
// CHECK-LABEL: @few_terms(
// CHECK: %[[COLUMN:.*]] = tt.slice({{.*}}, [0, 0], [3, 1],
// CHECK: %[[ROW:.*]] = tt.slice({{.*}}, [0, 0], [1, 5],
// CHECK: %[[FIRST:.*]] = tt.multiply(%[[COLUMN]], %[[ROW]])
// CHECK: %[[SECOND:.*]] = tt.multiply(
// CHECK: %[[PRODUCT:.*]] = tt.add(%[[FIRST]], %[[SECOND]])
// CHECK: tt.to_torch(%[[PRODUCT]],

// -----

// The matrix unit has only floats, so integers are multiplied elementwise and summed.
func.func @integers(%x: tensor<2x3xi64>, %y: tensor<3x5xi64>) -> tensor<2x5xi64> {
  %product = aten.mm(%x, %y) : tensor<2x5xi64>
  func.return %product : tensor<2x5xi64>
}
// CHECK-LABEL: @integers(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[LEFT:.*]] = tt.reshape(%[[X]], [2, 3, 1])
// CHECK: %[[RIGHT:.*]] = tt.reshape(%[[Y]], [1, 3, 5])
// CHECK: %[[TERMS:.*]] = tt.multiply(%[[LEFT]], %[[RIGHT]])
// CHECK: %[[SUM:.*]] = tt.sum(%[[TERMS]], [-2])
// CHECK: %[[PRODUCT:.*]] = tt.reshape(%[[SUM]], [2, 5])
// CHECK: tt.to_torch(%[[PRODUCT]],

// -----

// Large integer matrices fall back, since all their products would be in memory at once.
func.func @large_integers(%x: tensor<512x512xi64>) -> tensor<512x512xi64> {
  %product = aten.mm(%x, %x) : tensor<512x512xi64>
  func.return %product : tensor<512x512xi64>
}
// CHECK-LABEL: @large_integers(
// CHECK: aten.mm(%x, %x) {fallback = "the device multiplies integer matrices only up to 2**24 products; use floats"}
