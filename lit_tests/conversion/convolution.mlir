// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Convolution, and the unfolding of windows.

// ttnn.conv2d takes and gives one row for each pixel, with the channels last.
func.func @conv2d(%x: tensor<2x3x8x8xbf16>, %w: tensor<5x3x3x3xbf16>, %b: tensor<5xbf16>) -> tensor<2x5x8x8xbf16> {
  %y = aten.convolution(%x, %w, %b, [1, 1], [1, 1], [1, 1], false, [0, 0], 1) : tensor<2x5x8x8xbf16>
  func.return %y : tensor<2x5x8x8xbf16>
}
// CHECK-LABEL: @conv2d(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[B:.*]] = tt.from_torch(%b,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[NHWC]], [1, 1, 128, 3])
// CHECK: %[[BIAS:.*]] = tt.reshape(%[[B]], [1, 1, 1, 5])
// CHECK: %[[CONV:.*]] = tt.conv2d(input_tensor=%[[ROWS]], weight_tensor=%[[W]], bias_tensor=%[[BIAS]], in_channels=3,
// CHECK-SAME: out_channels=5, batch_size=2, input_height=8, input_width=8, kernel_size=[3, 3], stride=[1, 1],
// CHECK-SAME: padding=[1, 1], dilation=[1, 1], groups=1)
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[CONV]], [2, 8, 8, 5])
// CHECK: %[[Y:.*]] = tt.permute(%[[IMAGE]], [0, 3, 1, 2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A signal is an image of height one.
func.func @conv1d(%x: tensor<1x3x16xbf16>, %w: tensor<5x3x3xbf16>) -> tensor<1x5x8xbf16> {
  %y = aten.convolution(%x, %w, none, [2], [1], [1], false, [0], 1) : tensor<1x5x8xbf16>
  func.return %y : tensor<1x5x8xbf16>
}
// CHECK-LABEL: @conv1d(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[KERNEL:.*]] = tt.reshape(%[[W]], [5, 3, 1, 3])
// CHECK: %[[LAST:.*]] = tt.permute(%[[X]], [0, 2, 1])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[LAST]], [1, 1, 16, 3])
// CHECK: tt.conv2d(input_tensor=%[[ROWS]], weight_tensor=%[[KERNEL]], in_channels=3, out_channels=5, batch_size=1,
// CHECK-SAME: input_height=1, input_width=16, kernel_size=[1, 3], stride=[1, 2], padding=[0, 1], dilation=[1, 1],
// CHECK-SAME: groups=1)

// -----

// ttnn.conv2d fails for a result under four pixels wide, so it gets padding on the right, which is sliced off again.
func.func @narrow_result(%x: tensor<1x3x4x4xbf16>, %w: tensor<5x3x3x3xbf16>) -> tensor<1x5x2x2xbf16> {
  %y = aten.convolution(%x, %w, none, [1, 1], [0, 0], [1, 1], false, [0, 0], 1) : tensor<1x5x2x2xbf16>
  func.return %y : tensor<1x5x2x2xbf16>
}
// CHECK-LABEL: @narrow_result(
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[CONV:.*]] = tt.conv2d(input_tensor=%{{.*}}, weight_tensor=%[[W]], in_channels=3, out_channels=5,
// CHECK-SAME: batch_size=1, input_height=4, input_width=4, kernel_size=[3, 3], stride=[1, 1], padding=[0, 0, 0, 2],
// CHECK-SAME: dilation=[1, 1], groups=1)
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[CONV]], [1, 2, 4, 5])
// CHECK: %[[WIDE:.*]] = tt.permute(%[[IMAGE]], [0, 3, 1, 2])
// CHECK: %[[Y:.*]] = tt.slice(%[[WIDE]], [0, 0, 0, 0], [1, 5, 2, 2], [1, 1, 1, 1])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.conv2d prepares its weights on the host, so it only lays out the windows for a weight from the device.
func.func @computed_weight(%x: tensor<1x3x6x6xbf16>, %w: tensor<5x3x3x3xbf16>) -> tensor<1x5x4x4xbf16> {
  %negated = aten.neg(%w) : tensor<5x3x3x3xbf16>
  %y = aten.convolution(%x, %negated, none, [1, 1], [0, 0], [1, 1], false, [0, 0], 1) : tensor<1x5x4x4xbf16>
  func.return %y : tensor<1x5x4x4xbf16>
}
// CHECK-LABEL: @computed_weight(
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[NEGATED:.*]] = tt.neg(%[[W]])
// CHECK: tt.conv2d({{.*}} in_channels=3, out_channels=27,
// CHECK: tt.permute(%[[NEGATED]], [2, 3, 1, 0])
// CHECK: %[[PRODUCT:.*]] = tt.matmul(%{{.*}}, %{{.*}})
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[PRODUCT]], [1, 4, 4, 5])
// CHECK: %[[Y:.*]] = tt.permute(%[[IMAGE]], [0, 3, 1, 2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// L1 has no room for one row of tiles of these windows.
func.func @long_window(%x: tensor<1x512x128xf32>, %w: tensor<512x64x128xf32>) -> tensor<1x512x1xf32> {
  %y = aten.convolution(%x, %w, none, [1], [0], [1], false, [0], 8) : tensor<1x512x1xf32>
  func.return %y : tensor<1x512x1xf32>
}
// CHECK-LABEL: @long_window(
// CHECK-NOT: tt.conv2d
// CHECK: tt.matmul({{.*}}) : !tt.tensor<8x1x64xf32

// -----

// ttnn has a kernel for a transposed convolution with short strides.
func.func @transposed_by_kernel(%x: tensor<1x3x4x4xbf16>, %w: tensor<3x5x3x3xbf16>) -> tensor<1x5x8x7xbf16> {
  %y = aten.convolution(%x, %w, none, [2, 2], [1, 1], [1, 1], true, [1, 0], 1) : tensor<1x5x8x7xbf16>
  func.return %y : tensor<1x5x8x7xbf16>
}
// CHECK-LABEL: @transposed_by_kernel(
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: tt.conv_transpose2d(input_tensor=%{{.*}}, weight_tensor=%[[W]], in_channels=3, out_channels=5,
// CHECK-SAME: output_padding=[1, 0]) : !tt.tensor<1x1x56x5xbf16

// -----

// With longer ones, each pixel times the weight is a window, and each result pixel sums the taps on it.
func.func @transposed(%x: tensor<1x3x4x4xbf16>, %w: tensor<3x5x3x3xbf16>) -> tensor<1x5x9x12xbf16> {
  %y = aten.convolution(%x, %w, none, [2, 3], [0, 0], [1, 1], true, [0, 0], 1) : tensor<1x5x9x12xbf16>
  func.return %y : tensor<1x5x9x12xbf16>
}
// CHECK-LABEL: @transposed(
// CHECK: %[[WINDOWS:.*]] = tt.matmul(%{{.*}}, %{{.*}})
// CHECK: %[[TAPS:.*]] = tt.reshape(%{{.*}}, [144, 5])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{.*}}, [2, 108], "ui32")
// CHECK: %[[WITH_ZEROS:.*]] = tt.pad(%[[TAPS]], {{\[\[}}0, 1], [0, 0]])
// CHECK: %[[OVERLAPS:.*]] = tt.embedding(%[[TABLE]], %[[WITH_ZEROS]])
// CHECK: tt.sum(%[[OVERLAPS]], [-3])

// -----

// A volume whose channels fill whole tiles has a kernel, whose weight has a row for each tap's channel.
func.func @volume(%x: tensor<1x32x3x4x4xbf16>, %w: tensor<64x32x2x3x3xbf16>) -> tensor<1x64x2x2x2xbf16> {
  %y = aten.convolution(%x, %w, none, [1, 1, 1], [0, 0, 0], [1, 1, 1], false, [0, 0, 0], 1) : tensor<1x64x2x2x2xbf16>
  func.return %y : tensor<1x64x2x2x2xbf16>
}
// CHECK-LABEL: @volume(
// CHECK: %[[W:.*]] = tt.reshape(%{{.*}}, [576, 64])
// CHECK: tt.conv3d(input_tensor=%{{.*}}, weight_tensor=%[[W]], batch_size=1, input_size=[3, 4, 4],
// CHECK-SAME: kernel_size=[2, 3, 3], stride=[1, 1, 1], padding=[0, 0, 0], in_block=32)

// -----

// With few channels, the two frames that each window reads are the channels of one image.
func.func @frames(%x: tensor<1x3x5x6x6xbf16>, %w: tensor<8x3x2x3x3xbf16>) -> tensor<1x8x4x4x4xbf16> {
  %y = aten.convolution(%x, %w, none, [1, 1, 1], [0, 0, 0], [1, 1, 1], false, [0, 0, 0], 1) : tensor<1x8x4x4x4xbf16>
  func.return %y : tensor<1x8x4x4x4xbf16>
}
// CHECK-LABEL: @frames(
// CHECK: tt.concat({{.*}}) : !tt.tensor<1x6x4x6x6xbf16
// CHECK: tt.conv2d({{.*}}, in_channels=6, out_channels=8, batch_size=4, input_height=6, input_width=6,
// CHECK-NOT: tt.conv2d

// -----

// `im2col` is a look-up of the 4 taps of each of the 9 windows, by a table that the host makes once.
func.func @im2col(%x: tensor<1x3x4x4xbf16>) -> tensor<1x12x9xbf16> {
  %y = aten.im2col(%x, [2, 2], [1, 1], [0, 0], [1, 1]) : tensor<1x12x9xbf16>
  func.return %y : tensor<1x12x9xbf16>
}
// CHECK-LABEL: @im2col(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[PIXELS:.*]] = tt.reshape(%[[NHWC]], [16, 3])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{.*}}, [4, 9], "ui32")
// CHECK: %[[TAPS:.*]] = tt.embedding(%[[TABLE]], %[[PIXELS]])
// CHECK: %[[BY_IMAGE:.*]] = tt.reshape(%[[TAPS]], [4, 1, 9, 3])
// CHECK: %[[COLUMNS:.*]] = tt.permute(%[[BY_IMAGE]], [1, 3, 0, 2])
// CHECK: %[[Y:.*]] = tt.reshape(%[[COLUMNS]], [1, 12, 9])
// CHECK: tt.to_torch(%[[Y]],
