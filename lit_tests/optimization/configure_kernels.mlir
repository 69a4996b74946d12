// RUN: ttc-opt %s -p tt-configure-kernels | filecheck %s

func.func @products(%x: !tt.tensor<2x4xbf16, tile, dram>, %w: !tt.tensor<4x4xbf16, tile, dram>, %small: !tt.tensor<4x4xbf8, tile, dram>) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: tt.linear(%x, %w, multicast="both", per_core=[1, 1], block=[1, 1, 1], subblock=[1, 1], activation="relu", fidelity="HiFi3")
  // CHECK-NEXT: tt.linear(%0, %small, {{.*}} fidelity="HiFi2")
  %0 = tt.linear(%x, %w, activation="relu") : !tt.tensor<2x4xbf16, tile, dram>
  %1 = tt.linear(%0, %small) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %1 : !tt.tensor<2x4xbf16, tile, dram>
}

// One row of tiles goes to all the cores, which share the columns. The shares are rounded up, so a prime count is no harm.
func.func @head(%x: !tt.tensor<32x768xbf16, tile, dram>, %w: !tt.tensor<768x50257xbf16, tile, dram>) {
  // CHECK: tt.linear(%x, %w, multicast="lhs", per_core=[1, {{2[5-9]|3[0-2]}}],
  %0 = tt.linear(%x, %w) : !tt.tensor<32x50257xbf16, tile, dram>
  func.return
}

// Many small matrices are dealt out whole.
func.func @batch(%x: !tt.tensor<96x128x64xbf16, tile, dram>, %y: !tt.tensor<96x64x128xbf16, tile, dram>) {
  // CHECK: tt.matmul(%x, %y, multicast="none", per_core=[4, 4],
  %0 = tt.matmul(%x, %y) : !tt.tensor<96x128x128xbf16, tile, dram>
  func.return
}

// With a head for each core, attention takes its queries and keys whole. With few heads, the cores share the queries.
func.func @attention(%many: !tt.tensor<8x12x197x64xbf16, tile, dram>, %few: !tt.tensor<1x8x197x64xbf16, tile, dram>) {
  // CHECK: tt.attention(%many, {{.*}} chunk=224, query_chunk=224,
  // CHECK: tt.attention(%few, {{.*}} query_chunk=32,
  %0 = tt.attention(%many, %many, %many, is_causal=false, scale=1.0) : !tt.tensor<8x12x197x64xbf16, tile, dram>
  %1 = tt.attention(%few, %few, %few, is_causal=false, scale=1.0) : !tt.tensor<1x8x197x64xbf16, tile, dram>
  func.return
}
