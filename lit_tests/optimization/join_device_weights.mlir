// RUN: ttc-opt %s -p tt-join-device-weights | filecheck %s

builtin.module attributes {tt.training} {
  // The query has the most heads, and so comes first.
  // CHECK-LABEL: @forward
  func.func @forward(%x: !tt.tensor<1x8x64xbf16, tile, dram>, %k: !tt.tensor<32x64xbf16, tile, dram> {tt.on_device}, %q: !tt.tensor<64x64xbf16, tile, dram> {tt.on_device}, %v: !tt.tensor<32x64xbf16, tile, dram> {tt.on_device}) -> (!tt.tensor<1x1x8x32xbf16, tile, dram>, !tt.tensor<1x2x8x32xbf16, tile, dram>, !tt.tensor<1x1x8x32xbf16, tile, dram>) {
    // CHECK-NEXT: %[[WEIGHT:.*]] = tt.concat([%q, %k, %v], -2)
    // CHECK-NEXT: %[[ROWS:.*]] = tt.linear(%x, %[[WEIGHT]], transpose_b=true)
    // CHECK-NEXT: %[[Q:.*]], %[[K:.*]], %[[V:.*]] = tt.split_heads(%[[ROWS]], num_heads=2, num_kv_heads=1)
    // CHECK-NEXT: func.return %[[K]], %[[Q]], %[[V]]
    %0 = tt.linear(%x, %k, transpose_b=true) : !tt.tensor<1x8x32xbf16, tile, dram>
    %1 = tt.reshape(%0, [1, 1, 8, 32]) : !tt.tensor<1x1x8x32xbf16, tile, dram>
    %2 = tt.to_heads(%1, num_heads=1) : !tt.tensor<1x1x8x32xbf16, tile, dram>
    %3 = tt.linear(%x, %q, transpose_b=true) : !tt.tensor<1x8x64xbf16, tile, dram>
    %4 = tt.reshape(%3, [1, 1, 8, 64]) : !tt.tensor<1x1x8x64xbf16, tile, dram>
    %5 = tt.to_heads(%4, num_heads=2) : !tt.tensor<1x2x8x32xbf16, tile, dram>
    %6 = tt.linear(%x, %v, transpose_b=true) : !tt.tensor<1x8x32xbf16, tile, dram>
    %7 = tt.reshape(%6, [1, 1, 8, 32]) : !tt.tensor<1x1x8x32xbf16, tile, dram>
    %8 = tt.to_heads(%7, num_heads=1) : !tt.tensor<1x1x8x32xbf16, tile, dram>
    func.return %2, %5, %8 : !tt.tensor<1x1x8x32xbf16, tile, dram>, !tt.tensor<1x2x8x32xbf16, tile, dram>, !tt.tensor<1x1x8x32xbf16, tile, dram>
  }
}
