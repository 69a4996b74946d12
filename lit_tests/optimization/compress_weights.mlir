// RUN: ttc-opt %s -p tt-compress-weights | filecheck %s

func.func @product(%x: !tt.tensor<2x4xbf16, tile, dram>, %w: tensor<4x4xbf16> {tt.weight = "w"}) -> !tt.tensor<2x4xbf16, tile, dram> {
  // CHECK: %0 = tt.from_torch(%w, [4, 4], "bf8") : !tt.tensor<4x4xbf8, tile, dram>
  // CHECK-NEXT: tt.linear(%x, %0)
  %0 = tt.from_torch(%w, [4, 4], "bf16") : !tt.tensor<4x4xbf16, tile, dram>
  %1 = tt.linear(%x, %0) : !tt.tensor<2x4xbf16, tile, dram>
  func.return %1 : !tt.tensor<2x4xbf16, tile, dram>
}

// A convolution with a small share of the weights stays as it is.
func.func @convolutions(%x: !tt.tensor<1x1x4x2xbf16, tile, dram>, %v: tensor<32x2x1x1xbf16> {tt.weight = "v"}, %w: tensor<64x32x1x1xbf16> {tt.weight = "w"}) -> !tt.tensor<1x1x4x64xbf16, tile, dram> {
  // CHECK: tt.conv2d({{.*}}out_channels=32, {{.*}}groups=1) :
  // CHECK: tt.conv2d({{.*}}out_channels=64, {{.*}}groups=1, weights_dtype="bf8") :
  %0 = tt.from_torch(%v, [32, 2, 1, 1], "bf16", "row_major", "host") : !tt.tensor<32x2x1x1xbf16, row_major, host>
  %1 = tt.conv2d(input_tensor=%x, weight_tensor=%0, in_channels=2, out_channels=32, batch_size=1, input_height=2, input_width=2, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x4x32xbf16, tile, dram>
  %2 = tt.from_torch(%w, [64, 32, 1, 1], "bf16", "row_major", "host") : !tt.tensor<64x32x1x1xbf16, row_major, host>
  %3 = tt.conv2d(input_tensor=%1, weight_tensor=%2, in_channels=32, out_channels=64, batch_size=1, input_height=2, input_width=2, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x4x64xbf16, tile, dram>
  func.return %3 : !tt.tensor<1x1x4x64xbf16, tile, dram>
}
