// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Max and average pooling.

// ttnn's kernel takes one row for each pixel, and an empty stride means the kernel's size.
func.func @max_pool(%x: tensor<2x3x4x4xbf16>) -> tensor<2x3x2x2xbf16> {
  %y = aten.max_pool2d(%x, [2]) : tensor<2x3x2x2xbf16>
  func.return %y : tensor<2x3x2x2xbf16>
}
// CHECK-LABEL: @max_pool(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[NHWC]], [1, 1, 32, 3])
// CHECK: %[[POOLED:.*]] = tt.max_pool2d(%[[ROWS]], batch_size=2, input_h=4, input_w=4, channels=3,
// CHECK-SAME: kernel_size=[2, 2], stride=[2, 2], padding=[0, 0], ceil_mode=false, dilation=[1, 1])
// CHECK: %[[IMAGE:.*]] = tt.reshape(%[[POOLED]], [2, 2, 2, 3])
// CHECK: %[[Y:.*]] = tt.permute(%[[IMAGE]], [0, 3, 1, 2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// The kernel would round a float32, so its windows are looked up, and reduced over their taps.
func.func @max_pool_float32(%x: tensor<1x3x5x5xf32>) -> tensor<1x3x2x2xf32> {
  %y = aten.max_pool2d(%x, [2]) : tensor<1x3x2x2xf32>
  func.return %y : tensor<1x3x2x2xf32>
}
// CHECK-LABEL: @max_pool_float32(
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{.*}}, [4, 4], "ui32")
// CHECK: tt.embedding(%[[TABLE]],
// CHECK: tt.max(%{{\w+}}, [-3]) : !tt.tensor<1x4x3xf32

// -----

// Windows that tile the image are laid out by one permute instead.
func.func @tiling_windows(%x: tensor<1x3x4x6xf32>) -> tensor<1x3x2x3xf32> {
  %y = aten.max_pool2d(%x, [2]) : tensor<1x3x2x3xf32>
  func.return %y : tensor<1x3x2x3xf32>
}
// CHECK-LABEL: @tiling_windows(
// CHECK: %[[BLOCKS:.*]] = tt.reshape(%{{.*}}, [2, 2, 3, 2, 3])
// CHECK-NEXT: tt.permute(%[[BLOCKS]], [1, 3, 0, 2, 4])
// CHECK: tt.max(%{{\w+}}, [-3]) : !tt.tensor<1x6x3xf32

// -----

// The index is the lowest position that holds the maximum, so the other taps' positions are pushed past the 16 pixels.
func.func @indices(%x: tensor<1x3x4x4xbf16>) -> tensor<1x3x2x2xi64> {
  %y, %indices = aten.max_pool2d_with_indices(%x, [2]) : tensor<1x3x2x2xbf16>, tensor<1x3x2x2xi64>
  func.return %indices : tensor<1x3x2x2xi64>
}
// CHECK-LABEL: @indices(
// CHECK: %[[TAPS:.*]] = tt.embedding(%{{.*}}, %{{.*}})
// CHECK: %[[MAX:.*]] = tt.max(%[[TAPS]], [-3])
// CHECK: %[[BEST:.*]] = tt.reshape(%[[MAX]], [4, 3])
// CHECK: %[[POSITIONS:.*]] = tt.from_torch(%{{.*}}, [4, 4, 1], "i32")
// CHECK: %[[LESS:.*]] = tt.lt(%[[TAPS]], %[[BEST]])
// CHECK: %[[FLAGS:.*]] = tt.typecast(%[[LESS]], "i32")
// CHECK: %[[PENALTY:.*]] = tt.multiply(%[[FLAGS]], 16)
// CHECK: %[[CANDIDATES:.*]] = tt.add(%[[PENALTY]], %[[POSITIONS]])
// CHECK: tt.min(%[[CANDIDATES]], [-3])

// -----

// A window larger than the image, which ceil mode allows, would crash the kernel, so it is looked up too.
func.func @window_larger_than_image(%x: tensor<1x3x2x2xbf16>) -> tensor<1x3x1x1xbf16> {
  %y = aten.max_pool2d(%x, [3], [2], ceil_mode=true) : tensor<1x3x1x1xbf16>
  func.return %y : tensor<1x3x1x1xbf16>
}
// CHECK-LABEL: @window_larger_than_image(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[PIXELS:.*]] = tt.reshape(%[[NHWC]], [4, 3])
// CHECK: %[[TABLE:.*]] = tt.from_torch(%{{.*}}, [9, 1], "ui32")
// CHECK: %[[TAPS:.*]] = tt.embedding(%[[TABLE]], %[[PIXELS]])
// CHECK: tt.max(%[[TAPS]], [-3])

// -----

// Adaptive pooling whose windows divide the image is plain pooling.
func.func @adaptive_even(%x: tensor<1x3x6x6xbf16>) -> tensor<1x3x2x2xbf16> {
  %y = aten._adaptive_avg_pool2d(%x, [2, 2]) : tensor<1x3x2x2xbf16>
  func.return %y : tensor<1x3x2x2xbf16>
}
// CHECK-LABEL: @adaptive_even(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[NHWC:.*]] = tt.permute(%[[X]], [0, 2, 3, 1])
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[NHWC]], [1, 1, 36, 3])
// CHECK: tt.avg_pool2d(%[[ROWS]], batch_size=1, input_h=6, input_w=6, channels=3, kernel_size=[3, 3], stride=[3, 3],
// CHECK-SAME: padding=[0, 0], ceil_mode=false, count_include_pad=false)

// -----

// Adaptive windows that do not divide the image differ in size, so each sum is divided by its own area.
func.func @adaptive_uneven(%x: tensor<1x3x5x5xbf16>) -> tensor<1x3x3x3xbf16> {
  %y = aten._adaptive_avg_pool2d(%x, [3, 3]) : tensor<1x3x3x3xbf16>
  func.return %y : tensor<1x3x3x3xbf16>
}
// CHECK-LABEL: @adaptive_uneven(
// CHECK: %[[WITH_ZEROS:.*]] = tt.pad(%{{.*}}, {{\[\[}}0, 1], [0, 0]])
// CHECK: %[[TAPS:.*]] = tt.embedding(%{{.*}}, %[[WITH_ZEROS]])
// CHECK: %[[SUM:.*]] = tt.sum(%[[TAPS]], [-3])
// CHECK: tt.reshape(%[[SUM]], [9, 3])
// CHECK: %[[SUMS:.*]] = tt.permute(%{{.*}}, [0, 3, 1, 2])
// CHECK: %[[AREAS:.*]] = tt.from_torch(%{{.*}}, [3, 3], "bf16")
// CHECK: tt.divide(%[[SUMS]], %[[AREAS]])

// -----

// A window that may hold nothing but padding falls back.
func.func @window_may_miss(%x: tensor<1x3x2x2xbf16>) -> tensor<1x3x1x1xbf16> {
  %y = aten.max_pool2d(%x, [2], [1], [1], [3]) : tensor<1x3x1x1xbf16>
  func.return %y : tensor<1x3x1x1xbf16>
}
// CHECK-LABEL: @window_may_miss(
// CHECK: aten.max_pool2d(%x, [2], [1], [1], [3]) {fallback = "a dilated window could miss the image altogether"}
