// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Selecting elements by a tensor of indices.

// ttnn checks no index, so the host checks those that it holds.
func.func @embedding(%table: tensor<10x4xbf16>, %ids: tensor<3xi64>) -> tensor<3x4xbf16> {
  %y = aten.embedding(%table, %ids) : tensor<3x4xbf16>
  func.return %y : tensor<3x4xbf16>
}
// CHECK-LABEL: @embedding(
// CHECK: %[[TABLE:.*]] = tt.from_torch(%table,
// CHECK: %[[IDS:.*]] = tt.from_torch(%ids,
// CHECK: tt.check_indices(%ids, 0, 10)
// CHECK: %[[Y:.*]] = tt.embedding(%[[IDS]], %[[TABLE]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A gather's dimension counts from the end, so that it stays right when the rank is legalised.
func.func @gather(%x: tensor<2x5xf32>, %index: tensor<2x3xi64>) -> tensor<2x3xf32> {
  %y = aten.gather(%x, 1, %index) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @gather(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: tt.check_indices(%index, 0, 5)
// CHECK: %[[Y:.*]] = tt.gather(%[[X]], -1, %[[INDEX]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Rows of bfloat16 are selected by an embedding.
func.func @rows_of_bfloat16(%x: tensor<10x4xbf16>, %index: tensor<3xi64>) -> tensor<3x4xbf16> {
  %y = aten.index_select(%x, 0, %index) : tensor<3x4xbf16>
  func.return %y : tensor<3x4xbf16>
}
// CHECK-LABEL: @rows_of_bfloat16(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: tt.check_indices(%index, 0, 10)
// CHECK: %[[Y:.*]] = tt.embedding(%[[INDEX]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// An embedding would round float32, so those rows are gathered, by an index that is repeated along them.
func.func @rows_of_float32(%x: tensor<10x4xf32>, %index: tensor<3xi64>) -> tensor<3x4xf32> {
  %y = aten.index_select(%x, 0, %index) : tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}
// CHECK-LABEL: @rows_of_float32(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: tt.check_indices(%index, 0, 10)
// CHECK: %[[COLUMN:.*]] = tt.reshape(%[[INDEX]], [3, 1])
// CHECK: %[[REPEATED:.*]] = tt.repeat(%[[COLUMN]], [1, 4])
// CHECK: %[[Y:.*]] = tt.gather(%[[X]], -2, %[[REPEATED]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn's indices are unsigned, so a negative one gets the size added.
func.func @negative_index(%x: tensor<10x4xbf16>, %index: tensor<3xi64>) -> tensor<3x4xbf16> {
  %y = aten.index.Tensor(%x, [%index]) : tensor<3x4xbf16>
  func.return %y : tensor<3x4xbf16>
}
// CHECK-LABEL: @negative_index(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[INDEX:.*]] = tt.from_torch(%index,
// CHECK: tt.check_indices(%index, -10, 10)
// CHECK: %[[NEGATIVE:.*]] = tt.lt(%[[INDEX]], 0)
// CHECK: %[[OFFSET:.*]] = tt.multiply(%[[NEGATIVE]], 10)
// CHECK: %[[ROWS:.*]] = tt.add(%[[INDEX]], %[[OFFSET]])
// CHECK: %[[Y:.*]] = tt.embedding(%[[ROWS]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Two indices become one, `i * 5 + j`, into the tensor with those dimensions merged.
func.func @two_indices(%x: tensor<2x5x4xbf16>, %i: tensor<3xi64>, %j: tensor<3xi64>) -> tensor<3x4xbf16> {
  %y = aten.index.Tensor(%x, [%i, %j]) : tensor<3x4xbf16>
  func.return %y : tensor<3x4xbf16>
}
// CHECK-LABEL: @two_indices(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[I:.*]] = tt.from_torch(%i,
// CHECK: %[[J:.*]] = tt.from_torch(%j,
// CHECK: tt.check_indices(%i, -2, 2)
// CHECK: %[[UNSIGNED_I:.*]] = tt.add(%[[I]], %{{.*}})
// CHECK: tt.check_indices(%j, -5, 5)
// CHECK: %[[UNSIGNED_J:.*]] = tt.add(%[[J]], %{{.*}})
// CHECK: %[[START:.*]] = tt.multiply(%[[UNSIGNED_I]], 5)
// CHECK: %[[ROWS:.*]] = tt.add(%[[START]], %[[UNSIGNED_J]])
// CHECK: %[[MERGED:.*]] = tt.reshape(%[[X]], [10, 4])
// CHECK: %[[Y:.*]] = tt.embedding(%[[ROWS]], %[[MERGED]])
// CHECK: tt.to_torch(%[[Y]],
