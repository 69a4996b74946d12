// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Windows that ttnn has no kernel for. The image becomes one row for each pixel, the host lists once which row each
// tap of each window reads, and ttnn.embedding looks those up. `im2col` and `col2im` show this with nothing around it.

// A tap in the padding reads an extra row of zeros, so the image itself is never padded.
func.func @padding(%x: tensor<1x2x3x3xbf16>) -> tensor<1x8x16xbf16> {
  %y = aten.im2col(%x, [2, 2], [1, 1], [1, 1], [1, 1]) : tensor<1x8x16xbf16>
  func.return %y : tensor<1x8x16xbf16>
}
// CHECK-LABEL: @padding(
// CHECK: %[[PIXELS:.*]] = tt.reshape(%{{\w+}}, [9, 2])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{\w+}}, [4, 16], "ui32")
// CHECK-NEXT: %[[WITH_ZEROS:.*]] = tt.pad(%[[PIXELS]], {{\[\[}}0, 1], [0, 0]])
// CHECK-NEXT: tt.embedding(%[[TABLE]], %[[WITH_ZEROS]])

// -----

// Windows of one pixel are the pixels themselves, and need no look-up.
func.func @single_pixels(%x: tensor<1x2x3x3xbf16>) -> tensor<1x2x9xbf16> {
  %y = aten.im2col(%x, [1, 1], [1, 1], [0, 0], [1, 1]) : tensor<1x2x9xbf16>
  func.return %y : tensor<1x2x9xbf16>
}
// CHECK-LABEL: @single_pixels(
// CHECK: tt.from_torch(%x,
// CHECK-NOT: tt.embedding
// CHECK: tt.to_torch(

// -----

// ttnn.embedding has only bfloat16, so a float32 is split into three terms, which are added again from the smallest up.
func.func @float32(%x: tensor<1x2x3x3xf32>) -> tensor<1x8x4xf32> {
  %y = aten.im2col(%x, [2, 2], [1, 1], [0, 0], [1, 1]) : tensor<1x8x4xf32>
  func.return %y : tensor<1x8x4xf32>
}
// CHECK-LABEL: @float32(
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{\w+}}, [4, 4], "ui32")
// CHECK: %[[HIGH:.*]] = tt.typecast(%{{\w+}}, "bf16")
// CHECK: %[[REST:.*]] = tt.subtract(
// CHECK: %[[MIDDLE:.*]] = tt.typecast(%{{\w+}}, "bf16")
// CHECK: %[[LAST_BITS:.*]] = tt.subtract(%[[REST]],
// CHECK: %[[LOW:.*]] = tt.typecast(%[[LAST_BITS]], "bf16")
// CHECK: tt.embedding(%[[TABLE]], %[[LOW]])
// CHECK: tt.embedding(%[[TABLE]], %[[MIDDLE]])
// CHECK: %[[SMALL_TERMS:.*]] = tt.add(
// CHECK: tt.embedding(%[[TABLE]], %[[HIGH]])
// CHECK: tt.add(%[[SMALL_TERMS]],

// -----

// Folding needs no scatter: each of the 9 pixels looks up the at most 4 taps that lie on it, and sums them.
func.func @fold(%x: tensor<1x8x4xbf16>) -> tensor<1x2x3x3xbf16> {
  %y = aten.col2im(%x, [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]) : tensor<1x2x3x3xbf16>
  func.return %y : tensor<1x2x3x3xbf16>
}
// CHECK-LABEL: @fold(
// CHECK: %[[TAPS:.*]] = tt.reshape(%{{\w+}}, [16, 2])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{\w+}}, [4, 9], "ui32")
// CHECK-NEXT: %[[WITH_ZEROS:.*]] = tt.pad(%[[TAPS]], {{\[\[}}0, 1], [0, 0]])
// CHECK-NEXT: %[[OVERLAPS:.*]] = tt.embedding(%[[TABLE]], %[[WITH_ZEROS]])
// CHECK-NEXT: tt.sum(%[[OVERLAPS]], [-3])
