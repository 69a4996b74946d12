// RUN: ttc-opt %s -p tt-fuse-heads | filecheck %s

// Two heads of 8 become two of 32 in both weights, and the query's factor joins attention's scale.
!rows = !tt.tensor<1x4x16xbf16, tile, dram>
!apart = !tt.tensor<1x4x2x8xbf16, tile, dram>
!heads = !tt.tensor<1x2x4x8xbf16, tile, dram>
func.func @narrow_heads(%x: !rows, %k: !heads, %a: tensor<16x16xbf16> {tt.weight = "q"}, %b: tensor<16x16xbf16> {tt.weight = "out"}) -> !rows {
  %0 = tt.from_torch(%a, [16, 16], "bf16") : !tt.tensor<16x16xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !rows
  %2 = tt.multiply(%1, 0.25) : !rows
  %3 = tt.reshape(%2, [1, 4, 2, 8]) : !apart
  %q = tt.permute(%3, [0, 2, 1, 3]) : !heads
  %4 = tt.attention(%q, %k, %k, is_causal=false, scale=0.5) : !heads
  %5 = tt.permute(%4, [0, 2, 1, 3]) : !apart
  %6 = tt.reshape(%5, [1, 4, 16]) : !rows
  %7 = tt.from_torch(%b, [16, 16], "bf16") : !tt.tensor<16x16xbf16, tile, dram>
  %8 = tt.linear(%6, %7) : !rows
  func.return %8 : !rows
}
// CHECK: tt.linear(%x, {{.*}} : !tt.tensor<1x4x64xbf16,
// CHECK-NOT: tt.multiply
// CHECK: %[[WIDE:.*]] = tt.attention({{.*}}scale=0.125) : !tt.tensor<1x2x4x32xbf16,
// CHECK-NEXT: %[[JOINED:.*]] = tt.concat_heads(%[[WIDE]])
// CHECK: tt.linear(%[[JOINED]], {{.*}} : !tt.tensor<1x4x16xbf16,
