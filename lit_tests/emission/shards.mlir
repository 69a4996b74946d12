// RUN: ttc-opt %s --split-input-file -p aten-to-ttnn -t python | filecheck %s

!heads = !tt.tensor<8x12x128x64xbf16, tile, dram>
!rows = !tt.tensor<8x128x768xbf16, tile, dram>

// CHECK: ttnn.transformer.split_query_key_value_and_split_heads({{.*}}, num_heads=12, memory_config=ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG)
// CHECK: ttnn.scale_mask_softmax_in_place({{.*}}, 0.125, resident[1], numeric_stable=True, {{.*}} is_causal_mask=True, program_config=SOFTMAX)
// CHECK: ttnn.transformer.concatenate_heads(
func.func @forward(%x: !rows, %w: tensor<768x2304xbf16> {tt.weight = "w"}) -> !rows {
  %0 = tt.from_torch(%w, [768, 2304], "bf16") : !tt.tensor<768x2304xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<8x128x2304xbf16, tile, dram>
  %q, %k, %v = tt.split_heads(%1, num_heads=12, num_kv_heads=12) : !heads, !heads, !heads
  %2 = tt.attention(%q, %k, %v, is_causal=true, scale=0.125) : !heads
  %3 = tt.concat_heads(%2) : !rows
  func.return %3 : !rows
}

// -----

// CHECK: ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(
// CHECK: def prepare
// CHECK: ttnn.to_memory_config(
// CHECK: def forward
func.func @forward(%x: tensor<1x4096xbf16>, %w: tensor<12288x4096xbf16> {tt.weight = "w"}) -> tensor<1x12288xbf16> {
  %0 = aten.linear(%x, %w) : tensor<1x12288xbf16>
  func.return %0 : tensor<1x12288xbf16>
}
