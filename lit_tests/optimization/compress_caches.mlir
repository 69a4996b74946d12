// RUN: ttc-opt %s -p tt-compress-caches | filecheck %s

// What is updated and attended to becomes bfloat8, with no cast of the whole. What is only updated stays as it is.
!cache = !tt.tensor<1x1x64x32xbf16, tile, dram>
!row = !tt.tensor<1x1x1x32xbf16, tile, dram>
!at = !tt.tensor<1xi32, row_major, dram>
func.func @forward(%keys: !cache {tt.updated}, %log: !cache {tt.updated}, %row: !row, %at: !at) -> (!cache, !cache, !row) {
  %k = tt.update_rows(%keys, %row, update_idxs_tensor=%at) : !cache
  %l = tt.update_rows(%log, %row, update_idxs_tensor=%at) : !cache
  %y = tt.decode_attention(%row, %k, %k, is_causal=false, scale=1.0) : !row
  func.return %k, %l, %y : !cache, !cache, !row
}
// CHECK: @forward(%keys: !tt.tensor<1x1x64x32xbf8, tile, dram> {tt.updated}, %log: !tt.tensor<1x1x64x32xbf16,
// CHECK-NEXT: %[[K:.*]] = tt.update_rows(%keys, {{.*}} : !tt.tensor<1x1x64x32xbf8,
// CHECK-NEXT: %l = tt.update_rows(%log, {{.*}} : !tt.tensor<1x1x64x32xbf16,
// CHECK-NEXT: tt.decode_attention(%row, %[[K]], %[[K]],
// CHECK-NEXT: func.return %[[K]], %l,
