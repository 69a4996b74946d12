// RUN: ttc-opt %s -p tt-set-skips-aside | filecheck %s
// RUN: ttc-opt %s -p tt-set-skips-aside,tt-move-skips | filecheck %s --check-prefix=UNMOVED

// The pooling can read the convolution's shards, and the concatenation cannot.
func.func @skip(%x: !tt.tensor<1x1x64x32xbf16, tile, dram>, %w: !tt.prepared) -> (!tt.tensor<1x1x16x32xbf16, row_major, dram>, !tt.tensor<1x1x64x64xbf16, tile, dram>) {
  %image = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=32, out_channels=32, batch_size=1, input_height=8,
      input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1,
      shard_layout="height", memory_config="dram") : !tt.tensor<1x1x64x32xbf16, tile, dram>
  %pooled = tt.max_pool2d(%image, batch_size=1, input_h=8, input_w=8, channels=32, kernel_size=[2, 2], stride=[2, 2],
      padding=[0, 0], ceil_mode=false, dilation=[1, 1]) : !tt.tensor<1x1x16x32xbf16, row_major, dram>
  %joined = tt.concat([%x, %image], -1) : !tt.tensor<1x1x64x64xbf16, tile, dram>
  func.return %pooled, %joined : !tt.tensor<1x1x16x32xbf16, row_major, dram>, !tt.tensor<1x1x64x64xbf16, tile, dram>
}
// CHECK: tt.max_pool2d(%image,
// CHECK-NEXT: %[[COPY:.*]] = tt.set_aside(%image)
// CHECK-NEXT: tt.concat([%x, %[[COPY]]], -1)

// No plan has given the copy another place, so nothing moves.
// UNMOVED: tt.max_pool2d(%image,
// UNMOVED-NEXT: tt.concat([%x, %image], -1)
