// RUN: ttc-opt %s -p tt-prepare-convolutions | filecheck %s

// CHECK-LABEL: @fits_l1
func.func @fits_l1(%x: !tt.tensor<1x1x16x3xf32, tile, dram>, %w: !tt.tensor<8x3x1x1xf32, row_major, host>) -> !tt.tensor<1x1x16x8xf32, tile, dram> {
  // CHECK-NEXT: %0 = tt.prepare_conv_weights(weight_tensor=%w, {{.*}}shard_layout="height", input_layout="tile", has_bias=false)
  // CHECK-NEXT: tt.conv2d(input_tensor=%x, weight_tensor=%0, {{.*}}shard_layout="height", memory_config="dram")
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=3, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x16x8xf32, tile, dram>
  func.return %0 : !tt.tensor<1x1x16x8xf32, tile, dram>
}

// CHECK-LABEL: @needs_slices
func.func @needs_slices(%x: !tt.tensor<1x1x16000000x3xf32, tile, dram>, %w: !tt.tensor<8x3x1x1xf32, row_major, host>) -> !tt.tensor<1x1x16000000x8xf32, tile, dram> {
  // CHECK: tt.conv2d(input_tensor=%x, weight_tensor=%0, {{.*}}groups=1, memory_config="dram")
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=3, out_channels=8, batch_size=1, input_height=4000, input_width=4000, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x16000000x8xf32, tile, dram>
  func.return %0 : !tt.tensor<1x1x16000000x8xf32, tile, dram>
}
