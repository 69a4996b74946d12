// RUN: ttc-opt %s --split-input-file -p tt-drop-key-bias | filecheck %s

!heads = !tt.tensor<1x1x4x32xbf16, tile, dram>
// CHECK-LABEL: @joint
func.func @joint(%x: !tt.tensor<1x4x8xbf16, tile, dram>, %w: tensor<8x96xbf16> {tt.weight = "w"}, %b: tensor<96xbf16> {tt.weight = "b"}) -> !heads {
  // CHECK: %[[QUERY:.*]] = tt.slice(%{{\w+}}, [0], [32], [1])
  // CHECK-NEXT: %[[VALUE:.*]] = tt.slice(%{{\w+}}, [64], [96], [1])
  // CHECK-NEXT: %[[BIAS:.*]] = tt.concat([%[[QUERY]], %{{\w+}}, %[[VALUE]]], -1)
  // CHECK-NEXT: tt.linear(%x, %{{\w+}}, bias=%[[BIAS]])
  %0 = tt.from_torch(%w, [8, 96], "bf16") : !tt.tensor<8x96xbf16, tile, dram>
  %1 = tt.from_torch(%b, [96], "bf16") : !tt.tensor<96xbf16, tile, dram>
  %2 = tt.linear(%x, %0, bias=%1) : !tt.tensor<1x4x96xbf16, tile, dram>
  %q, %k, %v = tt.split_heads(%2, num_heads=1, num_kv_heads=1) : !heads, !heads, !heads
  %3 = tt.attention(%q, %k, %v, is_causal=false, scale=0.5) : !heads
  func.return %3 : !heads
}

// -----

!heads = !tt.tensor<1x1x4x32xbf16, tile, dram>
// CHECK-LABEL: @keys_for_a_cache
func.func @keys_for_a_cache(%x: !tt.tensor<1x4x8xbf16, tile, dram>, %w: tensor<8x96xbf16> {tt.weight = "w"}, %b: tensor<96xbf16> {tt.weight = "b"}) -> (!heads, !heads) {
  // CHECK-NOT: tt.concat
  %0 = tt.from_torch(%w, [8, 96], "bf16") : !tt.tensor<8x96xbf16, tile, dram>
  %1 = tt.from_torch(%b, [96], "bf16") : !tt.tensor<96xbf16, tile, dram>
  %2 = tt.linear(%x, %0, bias=%1) : !tt.tensor<1x4x96xbf16, tile, dram>
  %q, %k, %v = tt.split_heads(%2, num_heads=1, num_kv_heads=1) : !heads, !heads, !heads
  %3 = tt.attention(%q, %k, %v, is_causal=false, scale=0.5) : !heads
  func.return %3, %k : !heads, !heads
}
