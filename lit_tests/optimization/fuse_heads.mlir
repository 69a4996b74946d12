// RUN: ttc-opt %s -p tt-fuse-heads | filecheck %s

// CHECK-LABEL: @heads
func.func @heads(%x: !tt.tensor<1x9x192xbf16, tile, dram>) -> !tt.tensor<1x9x64xbf16, tile, dram> {
  // CHECK-NEXT: %0, %1, %2 = tt.split_heads(%x, num_heads=2, num_kv_heads=2)
  // CHECK-NEXT: %3 = tt.attention(%0, %1, %2,
  // CHECK-NEXT: %4 = tt.concat_heads(%3)
  // CHECK-NEXT: func.return %4
  %q = tt.slice(%x, [0, 0, 0], [1, 9, 64], [1, 1, 1]) : !tt.tensor<1x9x64xbf16, tile, dram>
  %q1 = tt.reshape(%q, [1, 9, 2, 32]) : !tt.tensor<1x9x2x32xbf16, tile, dram>
  %q2 = tt.permute(%q1, [0, 2, 1, 3]) : !tt.tensor<1x2x9x32xbf16, tile, dram>
  %k = tt.slice(%x, [0, 0, 64], [1, 9, 128], [1, 1, 1]) : !tt.tensor<1x9x64xbf16, tile, dram>
  %k1 = tt.reshape(%k, [1, 9, 2, 32]) : !tt.tensor<1x9x2x32xbf16, tile, dram>
  %k2 = tt.permute(%k1, [0, 2, 1, 3]) : !tt.tensor<1x2x9x32xbf16, tile, dram>
  %v = tt.slice(%x, [0, 0, 128], [1, 9, 192], [1, 1, 1]) : !tt.tensor<1x9x64xbf16, tile, dram>
  %v1 = tt.reshape(%v, [1, 9, 2, 32]) : !tt.tensor<1x9x2x32xbf16, tile, dram>
  %v2 = tt.permute(%v1, [0, 2, 1, 3]) : !tt.tensor<1x2x9x32xbf16, tile, dram>
  %0 = tt.attention(%q2, %k2, %v2, is_causal=true, scale=1.0) : !tt.tensor<1x2x9x32xbf16, tile, dram>
  %1 = tt.permute(%0, [0, 2, 1, 3]) : !tt.tensor<1x9x2x32xbf16, tile, dram>
  %2 = tt.reshape(%1, [1, 9, 64]) : !tt.tensor<1x9x64xbf16, tile, dram>
  func.return %2 : !tt.tensor<1x9x64xbf16, tile, dram>
}

// CHECK-LABEL: @linears
func.func @linears(%x: !tt.tensor<2x3xf32, tile, dram>, %w: tensor<3x4xf32> {tt.weight = "w"}) -> !tt.tensor<2x8xf32, tile, dram> {
  // CHECK-NEXT: %0 = aten.cat([%w, %w], -1) {once}
  // CHECK-NEXT: %1 = tt.from_torch(%0,
  // CHECK-NEXT: %2 = tt.linear(%x, %1)
  // CHECK-NEXT: func.return %2
  %weight = tt.from_torch(%w, [3, 4], "f32") : !tt.tensor<3x4xf32, tile, dram>
  %0 = tt.linear(%x, %weight) : !tt.tensor<2x4xf32, tile, dram>
  %1 = tt.linear(%x, %weight) : !tt.tensor<2x4xf32, tile, dram>
  %2 = tt.concat([%0, %1], -1) : !tt.tensor<2x8xf32, tile, dram>
  func.return %2 : !tt.tensor<2x8xf32, tile, dram>
}

// One joint tensor, reshaped, permuted and unbound.
// CHECK-LABEL: @unbound
func.func @unbound(%x: !tt.tensor<2x9x192xbf16, tile, dram>) -> !tt.tensor<2x2x9x32xbf16, tile, dram> {
  // CHECK-NEXT: %[[Q:.*]], %[[K:.*]], %[[V:.*]] = tt.split_heads(%x, num_heads=2, num_kv_heads=2)
  // CHECK-NEXT: tt.attention(%[[Q]], %[[K]], %[[V]],
  %0 = tt.reshape(%x, [2, 9, 6, 32]) : !tt.tensor<2x9x6x32xbf16, tile, dram>
  %1 = tt.permute(%0, [0, 2, 1, 3]) : !tt.tensor<2x6x9x32xbf16, tile, dram>
  %q = tt.slice(%1, [0, 0, 0, 0], [2, 2, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %k = tt.slice(%1, [0, 2, 0, 0], [2, 4, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %v = tt.slice(%1, [0, 4, 0, 0], [2, 6, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %y = tt.attention(%q, %k, %v, is_causal=false, scale=1.0) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  func.return %y : !tt.tensor<2x2x9x32xbf16, tile, dram>
}

// With the length first, as in nn.MultiheadAttention: the permutes move to the outside of both linears.
// CHECK-LABEL: @length_first
func.func @length_first(%x: !tt.tensor<9x2x64xbf16, tile, dram>, %w: !tt.tensor<64x192xbf16, tile, dram>, %o: !tt.tensor<64x64xbf16, tile, dram>) -> !tt.tensor<18x64xbf16, tile, dram> {
  // CHECK-NEXT: %[[X:.*]] = tt.permute(%x, [1, 0, 2])
  // CHECK-NEXT: %[[JOINT:.*]] = tt.linear(%[[X]], %w)
  // CHECK-NEXT: tt.split_heads(%[[JOINT]], num_heads=2, num_kv_heads=2)
  // CHECK-NEXT: tt.attention(
  // CHECK-NEXT: %[[ROWS:.*]] = tt.concat_heads(
  // CHECK-NEXT: %[[Y:.*]] = tt.linear(%[[ROWS]], %o)
  // CHECK-NEXT: tt.permute(%[[Y]], [1, 0, 2])
  %0 = tt.linear(%x, %w) : !tt.tensor<9x2x192xbf16, tile, dram>
  %1 = tt.reshape(%0, [9, 2, 6, 32]) : !tt.tensor<9x2x6x32xbf16, tile, dram>
  %2 = tt.permute(%1, [1, 2, 0, 3]) : !tt.tensor<2x6x9x32xbf16, tile, dram>
  %q = tt.slice(%2, [0, 0, 0, 0], [2, 2, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %k = tt.slice(%2, [0, 2, 0, 0], [2, 4, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %v = tt.slice(%2, [0, 4, 0, 0], [2, 6, 9, 32], [1, 1, 1, 1]) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %3 = tt.attention(%q, %k, %v, is_causal=false, scale=1.0) : !tt.tensor<2x2x9x32xbf16, tile, dram>
  %4 = tt.permute(%3, [2, 0, 1, 3]) : !tt.tensor<9x2x2x32xbf16, tile, dram>
  %5 = tt.reshape(%4, [18, 64]) : !tt.tensor<18x64xbf16, tile, dram>
  %y = tt.linear(%5, %o) : !tt.tensor<18x64xbf16, tile, dram>
  func.return %y : !tt.tensor<18x64xbf16, tile, dram>
}
