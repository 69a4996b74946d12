// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,canonicalize,dce | filecheck %s

// Convolutions whose filters lie on the device, as the matrix that `ttc.to_device` makes of them.

// ttnn's convolution of volumes reads that matrix as it is.
func.func @forward(
    %x: tensor<1x32x4x4xbf16>,
    %w: tensor<64x32x3x3xbf16> {tt.on_device, tt.steps = [[[288, 64], [0, 1]], [[3, 3, 32, 64], [3, 2, 0, 1]]]}
) -> tensor<1x64x4x4xbf16> {
  %y = aten.convolution(%x, %w, none, [1, 1], [1, 1], [1, 1], false, [0, 0], 1) : tensor<1x64x4x4xbf16>
  func.return %y : tensor<1x64x4x4xbf16>
}
// CHECK-LABEL: @forward(
// CHECK: tt.conv3d(input_tensor=%{{.*}}, weight_tensor=%w, batch_size=1, input_size=[1, 4, 4], kernel_size=[1, 3, 3],

// -----

// Three channels are unfolded by constant filters, and then multiplied.
func.func @forward(
    %x: tensor<1x3x4x4xbf16>,
    %w: tensor<64x3x3x3xbf16> {tt.on_device, tt.steps = [[[27, 64], [0, 1]], [[3, 3, 3, 64], [3, 2, 0, 1]]]}
) -> tensor<1x64x4x4xbf16> {
  %y = aten.convolution(%x, %w, none, [1, 1], [1, 1], [1, 1], false, [0, 0], 1) : tensor<1x64x4x4xbf16>
  func.return %y : tensor<1x64x4x4xbf16>
}
// CHECK-LABEL: @forward(
// CHECK: %[[WINDOWS:.*]] = tt.conv2d({{.*}} in_channels=3, out_channels=27,
// CHECK-NEXT: tt.matmul(%[[WINDOWS]], %w)

// -----

// A strided convolution's input gradient is a plain one: zeros go between the pixels, and the taps are reversed.
func.func @forward(
    %dy: tensor<1x64x2x2xbf16>, %x: tensor<1x32x4x4xbf16>,
    %w: tensor<64x32x3x3xbf16> {tt.on_device, tt.steps = [[[288, 64], [0, 1]], [[3, 3, 32, 64], [3, 2, 0, 1]]]}
) -> tensor<1x32x4x4xbf16> {
  %dx, %dw, %db = aten.convolution_backward(%dy, %x, %w, [64], [2, 2], [1, 1], [1, 1], false, [0, 0], 1, [true, true, true])
      : tensor<1x32x4x4xbf16>, tensor<64x32x3x3xbf16>, tensor<64xbf16>
  func.return %dx : tensor<1x32x4x4xbf16>
}
// CHECK-LABEL: @forward(
// CHECK: tt.embedding({{.*}} : !tt.tensor<1x16x64xbf16
// CHECK: %[[REVERSED:.*]] = tt.embedding(%{{.*}}, %w)
// CHECK-NEXT: tt.permute(%[[REVERSED]], [0, 2, 1])
// CHECK: tt.conv3d({{.*}} input_size=[1, 4, 4], kernel_size=[1, 3, 3], stride=[1, 1, 1], padding=[0, 1, 1],
