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

// -----

// Where attention is spelled out, a group's heads become the rows of one product. A norm's gain is applied in bfloat16.
!q = !tt.tensor<1x4x1x32xbf16, tile, dram>
!wide = !tt.tensor<1x4x1x32xf32, tile, dram>
func.func @spelled_out(%q: !q, %k: !tt.tensor<1x1x64x32xbf16, tile, dram>, %gain: tensor<32xf32> {tt.weight = "gain"}) -> (!q, !tt.tensor<1x4x1x64xbf16, tile, dram>) {
  %other = tt.attention(%q, %k, %k, is_causal=false, scale=0.5) : !q
  %widened = tt.typecast(%q, "f32") : !wide
  %normed = tt.rms_norm(%widened, epsilon=1.0e-06) : !wide
  %row = tt.from_torch(%gain, [32], "f32") : !tt.tensor<32xf32, tile, dram>
  %scaled = tt.multiply(%normed, %row) : !wide
  %query = tt.typecast(%scaled, "bf16") : !q
  %all = tt.repeat(%k, [1, 4, 1, 1]) : !tt.tensor<1x4x64x32xbf16, tile, dram>
  %transposed = tt.permute(%all, [0, 1, 3, 2]) : !tt.tensor<1x4x32x64xbf16, tile, dram>
  %scores = tt.matmul(%query, %transposed) : !tt.tensor<1x4x1x64xbf16, tile, dram>
  func.return %other, %scores : !q, !tt.tensor<1x4x1x64xbf16, tile, dram>
}
// CHECK-LABEL: @spelled_out(
// CHECK: tt.rms_norm({{.*}}xbf16,
// CHECK: tt.multiply({{.*}}xbf16,
// CHECK-NOT: tt.repeat
// CHECK: tt.matmul({{.*}} : !tt.tensor<1x1x4x64xbf16,
