// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce,canonicalize | filecheck %s

// With no more rows than experts, each row is a block. Its expert is the number of runs that end before it.
func.func @few_rows(%x: tensor<2x64xbf16>, %w: tensor<8x64x96xbf16>, %ends: tensor<8xi32>) -> tensor<2x96xbf16> {
  %y = aten._grouped_mm(%x, %w, %ends) : tensor<2x96xbf16>
  func.return %y : tensor<2x96xbf16>
}
// CHECK-LABEL: @few_rows(
// CHECK: tt.check_indices(%ends, 0, 3)
// CHECK: %[[PASSED:.*]] = tt.le({{.*}}) : !tt.tensor<7x2xi32,
// CHECK: %[[CHOSEN:.*]] = tt.sum(%[[PASSED]], [-2])
// CHECK: tt.sparse_matmul({{.*}}, indices=%[[CHOSEN]]) : !tt.tensor<1x2x1x96xbf16,
// CHECK-NOT: tt.sparse_matmul

// -----

// More rows are gathered into blocks, and their products gathered back. A call takes a block for each matrix at most.
func.func @many_rows(%x: tensor<200x64xbf16>, %w: tensor<4x64x96xbf16>, %ends: tensor<4xi32>) -> tensor<200x96xbf16> {
  %y = aten._grouped_mm(%x, %w, %ends) : tensor<200x96xbf16>
  func.return %y : tensor<200x96xbf16>
}
// CHECK-LABEL: @many_rows(
// CHECK: tt.embedding({{.*}}) : !tt.tensor<4x64x64xbf16,
// CHECK: %[[FIRST:.*]] = tt.sparse_matmul({{.*}}) : !tt.tensor<1x4x64x96xbf16,
// CHECK: %[[REST:.*]] = tt.sparse_matmul({{.*}}) : !tt.tensor<1x3x64x96xbf16,
// CHECK: tt.concat([%[[FIRST]], %[[REST]]], -3)
// CHECK: tt.embedding({{.*}}) : !tt.tensor<1x200x96xbf16,

// -----

// Hugging Face's own op for float32 gives zeros after the last run.
func.func @transformers(%x: tensor<2x64xf32>, %w: tensor<8x64x96xf32>, %ends: tensor<8xi32>) -> tensor<2x96xf32> {
  %y = aten.opaque("transformers.grouped_mm_fallback.default", [%x, %w, %ends]) : tensor<2x96xf32>
  func.return %y : tensor<2x96xf32>
}
// CHECK-LABEL: @transformers(
// CHECK: tt.sparse_matmul
// CHECK: tt.where({{.*}}, 0.0)

// -----

// The positions that a sort gives fit a float32 and are never negative. So one pass sorts them, and none is wrapped.
func.func @positions(%scores: tensor<8xf32>) -> tensor<2xf32> {
  %best, %chosen = aten.topk(%scores, 2) : tensor<2xf32>, tensor<2xi64>
  %sorted, %order = aten.sort(%chosen) : tensor<2xi64>, tensor<2xi64>
  %y = aten.index.Tensor(%scores, [%sorted]) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @positions(
// CHECK-COUNT-2: tt.sort(
// CHECK-NOT: tt.sort(
// CHECK-NOT: tt.lt(
// CHECK: func.return
