// RUN: ttc-opt %s --split-input-file -p tt-fuse-decode | filecheck %s

// The host looks at its own mask, and tells the kernel whether the positions are enough. The keys lose their repeat.
!q = !tt.tensor<2x32x1x32xbf16, tile, dram>
!mask = !tt.tensor<2x1x1x64xbf16, tile, dram>
func.func @masked(%q: !q, %k: !tt.tensor<2x1x64x32xbf16, tile, dram>, %visible: tensor<2x1x1x64xi1>) -> !q {
  %all = tt.repeat(%k, [1, 32, 1, 1]) : !tt.tensor<2x32x64x32xbf16, tile, dram>
  %up = tt.from_torch(%visible, [2, 1, 1, 64], "bf16") : !mask
  %mask = tt.where(%up, 0.0, -1.298074214633707e+33) : !mask
  %y = tt.attention(%q, %all, %all, attn_mask=%mask, is_causal=false, scale=0.5) : !q
  func.return %y : !q
}
// CHECK-LABEL: @masked(
// CHECK: %[[LAST:.*]], %[[IS_PREFIX:.*]] = tt.visible_prefix(%visible, 2)
// CHECK: %[[AT:.*]] = tt.from_torch(%[[LAST]],
// CHECK: tt.multiply(%mask, 2.0)
// CHECK: tt.decode_attention(%{{.*}}, %k, %k, attn_mask=%{{.*}}, cur_pos_tensor=%[[AT]], is_causal=%[[IS_PREFIX]],

// -----

// Keys that fill no whole tile need a position, and then the kernel is exact only with more than 16 heads.
!q = !tt.tensor<1x6x1x32xbf16, tile, dram>
func.func @few_heads(%q: !q, %k: !tt.tensor<1x6x50x32xbf16, tile, dram>) -> !q {
  %y = tt.attention(%q, %k, %k, is_causal=false, scale=0.5) : !q
  func.return %y : !q
}
// CHECK-LABEL: @few_heads(
// CHECK: aten.full([1], 49,
// CHECK: tt.decode_attention({{.*}} is_causal=true, scale=0.5) : !tt.tensor<1x1x18x32xbf16,

// -----

// In such a program, the tokens of a batch share their tiles.
!q = !tt.tensor<4x1x1x32xbf16, tile, dram>
!rows = !tt.tensor<4x1x32xbf16, tile, dram>
func.func @packed(%q: !q, %k: !tt.tensor<4x1x64x32xbf16, tile, dram>, %w: !tt.tensor<32x32xbf16, tile, dram>, %x: !rows) -> !rows {
  %y = tt.attention(%q, %k, %k, is_causal=false, scale=0.5) : !q
  %joined = tt.reshape(%y, [4, 1, 32]) : !rows
  %out = tt.linear(%joined, %w) : !rows
  %sum = tt.add(%x, %out) : !rows
  func.return %sum : !rows
}
// CHECK-LABEL: @packed(
// CHECK: tt.linear({{.*}} : !tt.tensor<1x4x32xbf16,
// CHECK: tt.add({{.*}} : !tt.tensor<1x4x32xbf16,
