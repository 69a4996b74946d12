// RUN: ttc-opt %s -p tt-legalize-memory | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<1x1x16x3xf32, tile, l1_height_sharded>, %w: !tt.tensor<8x3x1x1xf32, row_major, dram>) -> !tt.tensor<1x1x16x8xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.to_memory(%x, "dram")
  // CHECK-NEXT: %1 = tt.to_memory(%w, "host")
  // CHECK-NEXT: tt.conv2d(input_tensor=%0, weight_tensor=%1,
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=3, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x16x8xf32, tile, dram>
  func.return %0 : !tt.tensor<1x1x16x8xf32, tile, dram>
}

// A config in shards needs its operands there. An op that has none reads them from interleaved L1.
// CHECK-LABEL: @shards
func.func @shards(%x: !tt.tensor<64x128xbf16, tile, dram>) -> !tt.tensor<64x128xbf16, tile, dram> {
  // CHECK-NEXT: %0 = tt.to_memory(%x, "l1_block_sharded<4x2, 1x1>")
  // CHECK-NEXT: %1 = tt.layer_norm(%0,
  // CHECK-NEXT: %2 = tt.to_memory(%1, "l1")
  // CHECK-NEXT: tt.softmax(%2,
  %0 = tt.layer_norm(%x, epsilon=1.0, memory_config="l1_block_sharded<4x2, 1x1>") : !tt.tensor<64x128xbf16, tile, l1_block_sharded<4x2, 1x1>>
  %1 = tt.softmax(%0, -1, memory_config="dram") : !tt.tensor<64x128xbf16, tile, dram>
  func.return %1 : !tt.tensor<64x128xbf16, tile, dram>
}
