// RUN: ttc-opt %s --split-input-file -p tt-split-attention,dce | filecheck %s

!heads = !tt.tensor<8x12x197x64xbf16, tile, dram>
!rows = !tt.tensor<8x197x768xbf16, tile, dram>

// Each sequence gets a row of cores. The weight's columns are grouped by head, and a mask hides the added rows.
func.func @forward(%x: !rows, %w: tensor<768x2304xbf16> {tt.weight = "w"}) -> !rows {
  // CHECK: tt.permute({{.*}}, [0, 2, 1, 3]) : !tt.tensor<768x12x3x64xbf16
  // CHECK: tt.extend_rows({{.*}}) : !tt.tensor<8x224x768xbf16
  // CHECK: aten.triu({{.*}}, 197) {once}
  // CHECK: %[[Q:.*]], %[[K:.*]], %[[V:.*]] = tt.split_groups({{.*}}, num_heads=12, cores=6)
  // CHECK-NEXT: tt.heads_matmul(%[[Q]], %[[K]]) : !tt.tensor<8x12x224x224xbf16, tile, l1_height_sharded<6x8, 14x7>>
  // CHECK-NEXT: %[[P:.*]] = tt.heads_softmax({{.*}}, 0.125,
  // CHECK-NEXT: tt.heads_matmul(%[[P]], %[[V]])
  // CHECK-NEXT: tt.join_heads
  // CHECK: tt.slice({{.*}}, [0, 0, 0], [8, 197, 768], [1, 1, 1])
  %0 = tt.from_torch(%w, [768, 2304], "bf16") : !tt.tensor<768x2304xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<8x197x2304xbf16, tile, dram>
  %q, %k, %v = tt.split_heads(%1, num_heads=12, num_kv_heads=12) : !heads, !heads, !heads
  %2 = tt.attention(%q, %k, %v, is_causal=false, scale=0.125) : !heads
  %3 = tt.concat_heads(%2) : !rows
  func.return %3 : !rows
}

// -----

!heads = !tt.tensor<8x12x1024x64xbf16, tile, dram>
!rows = !tt.tensor<8x1024x768xbf16, tile, dram>

// The scores of long sequences do not fit L1.
func.func @forward(%x: !rows, %w: tensor<768x2304xbf16> {tt.weight = "w"}) -> !rows {
  // CHECK: tt.split_heads
  // CHECK-NEXT: tt.attention
  %0 = tt.from_torch(%w, [768, 2304], "bf16") : !tt.tensor<768x2304xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<8x1024x2304xbf16, tile, dram>
  %q, %k, %v = tt.split_heads(%1, num_heads=12, num_kv_heads=12) : !heads, !heads, !heads
  %2 = tt.attention(%q, %k, %v, is_causal=false, scale=0.125) : !heads
  %3 = tt.concat_heads(%2) : !rows
  func.return %3 : !rows
}
