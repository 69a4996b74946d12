// RUN: ttc-opt %s --split-input-file -p tt-fuse-projections | filecheck %s

// One token of each sequence: the query has two heads, and the key and the value one.
!x = !tt.tensor<1x3x64xbf16, tile, dram>
!narrow = !tt.tensor<1x3x32xbf16, tile, dram>
!q = !tt.tensor<1x3x2x32xbf16, tile, dram>
!k = !tt.tensor<1x3x1x32xbf16, tile, dram>
func.func @token(%x: !x, %a: tensor<64x64xbf16> {tt.weight = "q"}, %b: tensor<64x32xbf16> {tt.weight = "k"}, %c: tensor<64x32xbf16> {tt.weight = "v"}) -> (!q, !k, !k) {
  %0 = tt.from_torch(%a, [64, 64], "bf16") : !tt.tensor<64x64xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !x
  %q = tt.reshape(%1, [1, 3, 2, 32]) : !q
  %used = tt.exp(%q) : !q
  %2 = tt.from_torch(%b, [64, 32], "bf16") : !tt.tensor<64x32xbf16, tile, dram>
  %3 = tt.linear(%x, %2) : !narrow
  %k = tt.reshape(%3, [1, 3, 1, 32]) : !k
  %4 = tt.from_torch(%c, [64, 32], "bf16") : !tt.tensor<64x32xbf16, tile, dram>
  %5 = tt.linear(%x, %4) : !narrow
  %v = tt.reshape(%5, [1, 3, 1, 32]) : !k
  func.return %used, %k, %v : !q, !k, !k
}
// CHECK-LABEL: @token(
// CHECK: %[[JOINED:.*]] = tt.linear(%x, {{.*}} : !tt.tensor<1x3x128xbf16,
// CHECK-NEXT: tt.decode_heads(%[[JOINED]], num_heads=2, num_kv_heads=1)
// CHECK-NOT: tt.linear
// CHECK: tt.exp

// -----

// A prompt, from the slices of a joint linear's result.
!part = !tt.tensor<1x8x64xbf16, tile, dram>
!apart = !tt.tensor<1x8x2x32xbf16, tile, dram>
!heads = !tt.tensor<1x2x8x32xbf16, tile, dram>
func.func @prompt(%x: !tt.tensor<1x8x192xbf16, tile, dram>) -> (!heads, !heads, !heads) {
  %joint = tt.exp(%x) : !tt.tensor<1x8x192xbf16, tile, dram>
  %0 = tt.slice(%joint, [0, 0, 0], [1, 8, 64], [1, 1, 1]) : !part
  %1 = tt.slice(%joint, [0, 0, 64], [1, 8, 128], [1, 1, 1]) : !part
  %2 = tt.slice(%joint, [0, 0, 128], [1, 8, 192], [1, 1, 1]) : !part
  %3 = tt.reshape(%0, [1, 8, 2, 32]) : !apart
  %4 = tt.reshape(%1, [1, 8, 2, 32]) : !apart
  %5 = tt.reshape(%2, [1, 8, 2, 32]) : !apart
  %q = tt.permute(%3, [0, 2, 1, 3]) : !heads
  %k = tt.permute(%4, [0, 2, 1, 3]) : !heads
  %v = tt.permute(%5, [0, 2, 1, 3]) : !heads
  func.return %q, %k, %v : !heads, !heads, !heads
}
// CHECK-LABEL: @prompt(
// CHECK-NEXT: tt.exp
// CHECK-NEXT: tt.split_heads(%joint, num_heads=2, num_kv_heads=2)
// CHECK-NEXT: func.return

// -----

// A query by itself, as in cross-attention.
func.func @alone(%x: !tt.tensor<1x8x64xbf16, tile, dram>) -> !tt.tensor<1x2x8x32xbf16, tile, dram> {
  %0 = tt.reshape(%x, [1, 8, 2, 32]) : !tt.tensor<1x8x2x32xbf16, tile, dram>
  %1 = tt.permute(%0, [0, 2, 1, 3]) : !tt.tensor<1x2x8x32xbf16, tile, dram>
  func.return %1 : !tt.tensor<1x2x8x32xbf16, tile, dram>
}
// CHECK-LABEL: @alone(
// CHECK-NEXT: %[[ROWS:.*]] = tt.reshape(%x, [1, 1, 8, 64])
// CHECK-NEXT: tt.to_heads(%[[ROWS]], num_heads=2)
