// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Views, slices, concatenation and padding.

// A view is a reshape to the result's shape.
func.func @view(%x: tensor<2x6xf32>) -> tensor<3x4xf32> {
  %y = aten.view(%x, [3, -1]) : tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}
// CHECK-LABEL: @view(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.reshape(%[[X]], [3, 4])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn has no strides, so `expand` makes the copies.
func.func @expand(%x: tensor<1x3xf32>) -> tensor<4x3xf32> {
  %y = aten.expand(%x, [4, 3]) : tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}
// CHECK-LABEL: @expand(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.repeat(%[[X]], [4, 1])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A slice's bounds are resolved as in Python, and given for every dimension.
func.func @slice(%x: tensor<2x9xf32>) -> tensor<2x3xf32> {
  %y = aten.slice.Tensor(%x, 1, -5, 100, 2) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @slice(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.slice(%[[X]], [0, 4], [2, 9], [1, 2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A position that the host knows only at run time stays a Python number.
func.func @select_by_number(%x: tensor<4x3xf32>, %i: i64) -> tensor<3xf32> {
  %y = aten.select.int(%x, 0, %i) : tensor<3xf32>
  func.return %y : tensor<3xf32>
}
// CHECK-LABEL: @select_by_number(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[ROW:.*]] = tt.narrow(%[[X]], -2, %i, 1)
// CHECK: %[[Y:.*]] = tt.reshape(%[[ROW]], [3])
// CHECK: tt.to_torch(%[[Y]],

// -----

// The parts of a concatenation are promoted to one dtype.
func.func @cat(%x: tensor<2x3xbf16>, %y: tensor<2x1xf32>) -> tensor<2x4xf32> {
  %both = aten.cat([%x, %y], 1) : tensor<2x4xf32>
  func.return %both : tensor<2x4xf32>
}
// CHECK-LABEL: @cat(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[WIDE:.*]] = tt.typecast(%[[X]], "f32")
// CHECK: %[[BOTH:.*]] = tt.concat([%[[WIDE]], %[[Y]]], -1)
// CHECK: tt.to_torch(%[[BOTH]],

// -----

// `flip` selects the rows by a descending range.
func.func @flip(%x: tensor<4x3xbf16>) -> tensor<4x3xbf16> {
  %y = aten.flip(%x, [0]) : tensor<4x3xbf16>
  func.return %y : tensor<4x3xbf16>
}
// CHECK-LABEL: @flip(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[HOST:.*]] = aten.arange.start_step(3, -1, -1) {once}
// CHECK: %[[DESCENDING:.*]] = tt.from_torch(%[[HOST]], [4], "i32")
// CHECK: %[[Y:.*]] = tt.embedding(%[[DESCENDING]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Negative padding is a slice, and the rest goes to ttnn.pad.
func.func @pad_with_zeros(%x: tensor<2x5xf32>) -> tensor<2x6xf32> {
  %y = aten.constant_pad_nd(%x, [-1, 2]) : tensor<2x6xf32>
  func.return %y : tensor<2x6xf32>
}
// CHECK-LABEL: @pad_with_zeros(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[CUT:.*]] = tt.slice(%[[X]], [0, 1], [2, 5], [1, 1])
// CHECK: %[[Y:.*]] = tt.pad(%[[CUT]], {{\[\[}}0, 2]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.pad rounds any float32 value but zero, so a constant is concatenated instead.
func.func @pad_with_a_value(%x: tensor<2x5xf32>) -> tensor<2x6xf32> {
  %y = aten.constant_pad_nd(%x, [1, 0], 0.1) : tensor<2x6xf32>
  func.return %y : tensor<2x6xf32>
}
// CHECK-LABEL: @pad_with_a_value(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[HOST:.*]] = aten.full([2, 1], 0.1, dtype=torch.float32) {once}
// CHECK: %[[BORDER:.*]] = tt.from_torch(%[[HOST]], [2, 1], "f32")
// CHECK: %[[Y:.*]] = tt.concat([%[[BORDER]], %[[X]]], -1)
// CHECK: tt.to_torch(%[[Y]],
