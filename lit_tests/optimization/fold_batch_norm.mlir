// RUN: ttc-opt %s -p tt-fold-batch-norm | filecheck %s

// CHECK-LABEL: @forward
func.func @forward(%x: !tt.tensor<1x1x16x3xf32, tile, dram>, %w: tensor<8x3x1x1xf32> {tt.weight = "w"}, %s: tensor<1x1x1x8xf32> {tt.weight = "s"}) -> !tt.tensor<1x1x16x8xf32, tile, dram> {
  // CHECK: aten.moderate(%s) {once}
  // CHECK: %[[CHECKED:.*]] = aten.moderate(%w) {once}
  // CHECK: %[[SCALED:.*]] = aten.mul.Tensor(%[[CHECKED]],
  // CHECK: %[[W:.*]] = tt.from_torch(%[[SCALED]],
  // CHECK: %[[Y:.*]] = tt.conv2d(input_tensor=%x, weight_tensor=%[[W]], bias_tensor=%channels,
  // CHECK-NEXT: func.return %[[Y]]
  %weight = tt.from_torch(%w, [8, 3, 1, 1], "f32") : !tt.tensor<8x3x1x1xf32, tile, dram>
  %channels = tt.from_torch(%s, [1, 1, 1, 8], "f32") : !tt.tensor<1x1x1x8xf32, tile, dram>
  %0 = tt.conv2d(input_tensor=%x, weight_tensor=%weight, in_channels=3, out_channels=8, batch_size=1, input_height=4, input_width=4, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x16x8xf32, tile, dram>
  %1 = tt.multiply(%0, %channels) : !tt.tensor<1x1x16x8xf32, tile, dram>
  %2 = tt.add(%1, %channels) : !tt.tensor<1x1x16x8xf32, tile, dram>
  func.return %2 : !tt.tensor<1x1x16x8xf32, tile, dram>
}
