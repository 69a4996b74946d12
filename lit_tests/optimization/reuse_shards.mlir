// RUN: ttc-opt %s -p tt-reuse-shards | filecheck %s

!image = !tt.tensor<1x1x4096x64xbf16, tile, l1_height_sharded>

// A sum overwrites its older operand, but not while either is still needed.
func.func @forward(%x: !tt.tensor<1x1x4096x64xbf16, tile, dram>, %w: !tt.prepared) {
  // CHECK: %2 = tt.add(%1, %0) :
  // CHECK-NEXT: %3 = tt.add(%2, %0, overwrites="rhs") :
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=64, out_channels=64, batch_size=1, input_height=64, input_width=64, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1, shard_layout="height") : !image
  %1 = tt.relu(%0) : !image
  %2 = tt.add(%1, %0) : !image
  %3 = tt.add(%2, %0) : !image
  func.return
}

!blocks = !tt.tensor<64x64xbf16, tile, l1_block_sharded<2x2, 1x1>>

// In stated shards, one such operand is enough.
func.func @broadcast(%x: !tt.tensor<64x64xbf16, tile, dram>, %column: !tt.tensor<64x1xbf16, tile, dram>) {
  // CHECK: tt.multiply(%0, %column, overwrites="lhs",
  %0 = tt.to_memory(%x, "l1_block_sharded<2x2, 1x1>") : !blocks
  %1 = tt.multiply(%0, %column, memory_config="l1_block_sharded<2x2, 1x1>") : !blocks
  func.return
}

// A norm with a residual overwrites its input, unless that is needed again.
func.func @norms(%x: !tt.tensor<64x64xbf16, tile, dram>, %residual: !blocks) {
  // CHECK: %1 = tt.layer_norm(%0, residual_input_tensor=%residual, epsilon=1.0e-05, memory_config
  // CHECK-NEXT: tt.layer_norm(%1, residual_input_tensor=%0, epsilon=1.0e-05, overwrites="input",
  %0 = tt.to_memory(%x, "l1_block_sharded<2x2, 1x1>") : !blocks
  %1 = tt.layer_norm(%0, residual_input_tensor=%residual, epsilon=1.0e-05, memory_config="l1_block_sharded<2x2, 1x1>") : !blocks
  %2 = tt.layer_norm(%1, residual_input_tensor=%0, epsilon=1.0e-05, memory_config="l1_block_sharded<2x2, 1x1>") : !blocks
  func.return
}
