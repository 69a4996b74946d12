// RUN: ttc-opt %s -p tt-embed-patches | filecheck %s

func.func @patches(%x: !tt.tensor<1x1x16x3xbf16, tile, dram>, %w: !tt.tensor<8x3x2x2xbf16, tile, dram>) -> !tt.tensor<1x1x4x8xbf16, tile, dram> {
  // CHECK-NOT: tt.conv2d
  // CHECK: tt.linear({{.*}}) : !tt.tensor<1x1x4x8xbf16, tile, dram>
  // CHECK-NEXT: func.return
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=3, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[2, 2], stride=[2, 2], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x4x8xbf16, tile, dram>
  func.return %0 : !tt.tensor<1x1x4x8xbf16, tile, dram>
}
