// RUN: ttc-opt %s --split-input-file -p tt-fold-strides | filecheck %s

!result = !tt.tensor<1x1x12544x64xbf16, tile, dram>

// Each 2 x 2 block becomes a pixel of 12 channels, and the window grows to whole blocks.
func.func @forward(%x: !tt.tensor<1x3x224x224xbf16, tile, dram>, %w: tensor<64x3x7x7xbf16> {tt.weight = "w"}) -> !result {
  // CHECK: tt.reshape({{.*}}, [1, 1, 12544, 12])
  // CHECK: aten.constant_pad_nd({{.*}}, [1, 0, 1, 0]) {once} : tensor<64x3x8x8xbf16>
  // CHECK: tt.conv2d({{.*}} in_channels=12, {{.*}} kernel_size=[4, 4], stride=[1, 1], padding=[2, 1, 2, 1],
  %0 = tt.permute(%x, [0, 2, 3, 1]) : !tt.tensor<1x224x224x3xbf16, tile, dram>
  %1 = tt.reshape(%0, [1, 1, 50176, 3]) : !tt.tensor<1x1x50176x3xbf16, tile, dram>
  %2 = tt.from_torch(%w, [64, 3, 7, 7], "bf16") : !tt.tensor<64x3x7x7xbf16, tile, dram>
  %3 = tt.conv2d(input_tensor=%1, weight_tensor=%2, in_channels=3, out_channels=64, batch_size=1, input_height=224, input_width=224, kernel_size=[7, 7], stride=[2, 2], padding=[3, 3], dilation=[1, 1], groups=1) : !result
  func.return %3 : !result
}

// -----

!result = !tt.tensor<1x1x256x64xbf16, tile, dram>

// A small image does not repay the second permute.
func.func @forward(%x: !tt.tensor<1x3x32x32xbf16, tile, dram>, %w: tensor<64x3x7x7xbf16> {tt.weight = "w"}) -> !result {
  // CHECK: tt.conv2d({{.*}} in_channels=3, {{.*}} kernel_size=[7, 7], stride=[2, 2],
  %0 = tt.permute(%x, [0, 2, 3, 1]) : !tt.tensor<1x32x32x3xbf16, tile, dram>
  %1 = tt.reshape(%0, [1, 1, 1024, 3]) : !tt.tensor<1x1x1024x3xbf16, tile, dram>
  %2 = tt.from_torch(%w, [64, 3, 7, 7], "bf16") : !tt.tensor<64x3x7x7xbf16, tile, dram>
  %3 = tt.conv2d(input_tensor=%1, weight_tensor=%2, in_channels=3, out_channels=64, batch_size=1, input_height=32, input_width=32, kernel_size=[7, 7], stride=[2, 2], padding=[3, 3], dilation=[1, 1], groups=1) : !result
  func.return %3 : !result
}
