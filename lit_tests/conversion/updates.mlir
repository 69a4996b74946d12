// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Copies of a tensor with some elements replaced.

// The host checks the indices, and `scatter_add` is ttnn's scatter with a reduction.
func.func @scatter_add(%x: tensor<2x5xf32>, %index: tensor<2x3xi64>, %source: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %y = aten.scatter_add(%x, 1, %index, %source) : tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}
// CHECK-LABEL: @scatter_add(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: %[[SOURCE:.*]] = tt.from_torch(%source,
// CHECK: tt.check_indices(%index, 0, 5)
// CHECK: %[[Y:.*]] = tt.scatter(%[[X]], -1, %[[INDEX]], %[[SOURCE]], reduce="add")
// CHECK: tt.to_torch(%[[Y]],

// -----

// PyTorch lets the index cover only the first rows, so the others are cut off and put back.
func.func @short_index(%x: tensor<4x5xf32>, %index: tensor<2x3xi64>, %source: tensor<2x3xf32>) -> tensor<4x5xf32> {
  %y = aten.scatter.src(%x, 1, %index, %source) : tensor<4x5xf32>
  func.return %y : tensor<4x5xf32>
}
// CHECK-LABEL: @short_index(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: %[[SOURCE:.*]] = tt.from_torch(%source,
// CHECK: tt.check_indices(%index, 0, 5)
// CHECK: %[[HEAD:.*]] = tt.slice(%[[X]], [0, 0], [2, 5], [1, 1])
// CHECK: %[[WRITTEN:.*]] = tt.scatter(%[[HEAD]], -1, %[[INDEX]], %[[SOURCE]])
// CHECK: %[[TAIL:.*]] = tt.slice(%[[X]], [2, 0], [4, 5], [1, 1])
// CHECK: %[[Y:.*]] = tt.concat([%[[WRITTEN]], %[[TAIL]]], -2)
// CHECK: tt.to_torch(%[[Y]],

// -----

// Several rows are written by a scatter, whose index is repeated along them.
func.func @put_rows(%x: tensor<8x4xf32>, %index: tensor<2xi64>, %rows: tensor<2x4xf32>) -> tensor<8x4xf32> {
  %y = aten.index_put(%x, [%index], %rows) : tensor<8x4xf32>
  func.return %y : tensor<8x4xf32>
}
// CHECK-LABEL: @put_rows(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: %[[ROWS:.*]] = tt.from_torch(%rows,
// CHECK: tt.check_indices(%index, -8, 8)
// CHECK: %[[UNSIGNED:.*]] = tt.add(%[[INDEX]], %{{.*}})
// CHECK: %[[COLUMN:.*]] = tt.reshape(%[[UNSIGNED]], [2, 1])
// CHECK: %[[REPEATED:.*]] = tt.repeat(%[[COLUMN]], [1, 4])
// CHECK: %[[Y:.*]] = tt.scatter(%[[X]], -2, %[[REPEATED]], %[[ROWS]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// One row, as in a decoder's cache, is written by a `where`, which is cheaper.
func.func @put_one_row(%x: tensor<8x4xf32>, %index: tensor<1xi64>, %row: tensor<1x4xf32>) -> tensor<8x4xf32> {
  %y = aten.index_put(%x, [%index], %row) : tensor<8x4xf32>
  func.return %y : tensor<8x4xf32>
}
// CHECK-LABEL: @put_one_row(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: %[[ROW:.*]] = tt.from_torch(%row,
// CHECK: tt.check_indices(%index, -8, 8)
// CHECK: %[[UNSIGNED:.*]] = tt.add(%[[INDEX]], %{{.*}})
// CHECK: %[[HOST:.*]] = aten.arange.start_step(0, 8) {once}
// CHECK: %[[RANGE:.*]] = tt.from_torch(%[[HOST]], [8], "i32")
// CHECK: %[[POSITIONS:.*]] = tt.reshape(%[[RANGE]], [8, 1])
// CHECK: %[[WANTED:.*]] = tt.reshape(%[[UNSIGNED]], [1, 1])
// CHECK: %[[CHOSEN:.*]] = tt.eq(%[[POSITIONS]], %[[WANTED]])
// CHECK: %[[Y:.*]] = tt.where(%[[CHOSEN]], %[[ROW]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// One value under a mask is a `where` too.
func.func @put_by_mask(%x: tensor<2x4xf32>, %mask: tensor<2x4xi1>, %value: tensor<f32>) -> tensor<2x4xf32> {
  %y = aten.index_put(%x, [%mask], %value) : tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}
// CHECK-LABEL: @put_by_mask(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[MASK:.*]] = tt.from_torch(%mask,
// CHECK: %[[VALUE:.*]] = tt.from_torch(%value,
// CHECK: %[[Y:.*]] = tt.where(%[[MASK]], %[[VALUE]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A slice at a constant start is concatenated with the rest.
func.func @slice_scatter(%x: tensor<8xf32>, %part: tensor<3xf32>) -> tensor<8xf32> {
  %y = aten.slice_scatter(%x, %part, 0, 2, 5) : tensor<8xf32>
  func.return %y : tensor<8xf32>
}
// CHECK-LABEL: @slice_scatter(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[PART:.*]] = tt.from_torch(%part,
// CHECK: %[[HEAD:.*]] = tt.slice(%[[X]], [0], [2], [1])
// CHECK: %[[TAIL:.*]] = tt.slice(%[[X]], [5], [8], [1])
// CHECK: %[[Y:.*]] = tt.concat([%[[HEAD]], %[[PART]], %[[TAIL]]], -1)
// CHECK: tt.to_torch(%[[Y]],

// -----

// Several values under a mask fall back, since only the data says where each goes.
func.func @values_by_mask(%x: tensor<4xf32>, %mask: tensor<4xi1>, %values: tensor<2xf32>) -> tensor<4xf32> {
  %y = aten.index_put(%x, [%mask], %values) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}
// CHECK-LABEL: @values_by_mask(
// CHECK: aten.index_put(%x, [%mask], %values) {fallback = "the size of a selection by mask depends on the data"}
