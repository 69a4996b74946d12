// RUN: ttc-opt %s -p tt-linearize-convolutions | filecheck %s

!image = !tt.tensor<1x1x64x32xbf16, tile, dram>
!pixel = !tt.tensor<32x32x1x1xbf16, tile, dram>
!window = !tt.tensor<32x32x3x3xbf16, tile, dram>

// CHECK-LABEL: @alone
func.func @alone(%x: !image, %w: !pixel) -> !image {
  // CHECK-NOT: tt.conv2d
  // CHECK: tt.pointwise(%x, {{.*}}activation="relu")
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%w, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1, activation="relu") : !image
  func.return %0 : !image
}

// It gets its image in shards, and leaves its result in them.
// CHECK-LABEL: @between_windows
func.func @between_windows(%x: !image, %w: !pixel, %v: !window) -> !image {
  // CHECK-COUNT-3: tt.conv2d
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%v, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1) : !image
  %1 = tt.conv2d(input_tensor=%0, weight_tensor=%w, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !image
  %2 = tt.conv2d(input_tensor=%1, weight_tensor=%v, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1) : !image
  func.return %2 : !image
}
