// RUN: ttc-opt %s --split-input-file -p 'convert-aten-to-tt{precision=bfloat16},dce' | filecheck %s

// Integers with a bin each are counted by comparison. Neither they nor the counts pass through bfloat16.
func.func @offsets(%chosen: tensor<600xi64>) -> tensor<8xi32> {
  %floats = aten._to_copy(%chosen, dtype=torch.float32) : tensor<600xf32>
  %counts = aten.histc(%floats, 8, 0, 7) : tensor<8xf32>
  %ends = aten.cumsum(%counts, 0, dtype=torch.int32) : tensor<8xi32>
  func.return %ends : tensor<8xi32>
}
// CHECK-LABEL: @offsets(
// CHECK-NOT: bf16
// CHECK: tt.eq({{.*}}) : !tt.tensor<8x600xi32,
// CHECK-NOT: bf16
// CHECK: tt.cumsum({{.*}}) : !tt.tensor<8xi32,

// -----

// Floats are counted by a scatter, with a spare bin for those out of range.
func.func @floats(%x: tensor<600xf32>) -> tensor<10xf32> {
  %counts = aten.histc(%x, 10, -1.0, 1.0) : tensor<10xf32>
  func.return %counts : tensor<10xf32>
}
// CHECK-LABEL: @floats(
// CHECK: %[[ALL:.*]] = tt.scatter({{.*}}, reduce="add") : !tt.tensor<1x11xi32,
// CHECK: tt.slice(%[[ALL]], [0, 0], [1, 10],
