// RUN: ttc-opt %s --split-input-file -p tt-use-fast-math | filecheck %s

!rows = !tt.tensor<64x64xbf16, tile, dram>

// The GELU of a product is approximated, fused or not. Another one stays as it is, and so does a norm.
func.func @forward(%x: !rows, %w: !rows) -> !rows {
  // CHECK: tt.linear(%x, %w, activation="gelu_fast", fast_math=true)
  // CHECK-NEXT: tt.linear(%0, %w, fast_math=true)
  // CHECK-NEXT: tt.gelu(%1, variant="FastLut")
  // CHECK-NEXT: tt.layer_norm(%2, epsilon=1.0e-05) :
  // CHECK-NEXT: tt.gelu(%3) :
  %0 = tt.linear(%x, %w, activation="gelu") : !rows
  %1 = tt.linear(%0, %w) : !rows
  %2 = tt.gelu(%1) : !rows
  %3 = tt.layer_norm(%2, epsilon=1.0e-05) : !rows
  %4 = tt.gelu(%3) : !rows
  func.return %4 : !rows
}

// -----

!rows = !tt.tensor<64x64xbf16, tile, dram>

// Of the GELUs that are fused into a sum, only that of the product is.
func.func @forward(%x: !rows, %w: !rows) -> !rows {
  // CHECK: tt.add(%0, %x, input_tensor_a_activations=["gelu_fast"], input_tensor_b_activations=["gelu"], activations=["gelu"])
  %0 = tt.linear(%x, %w) : !rows
  %1 = tt.add(%0, %x, input_tensor_a_activations=["gelu"], input_tensor_b_activations=["gelu"], activations=["gelu"]) : !rows
  func.return %1 : !rows
}

// -----

!image = !tt.tensor<1x1x64x32xbf16, tile, dram>

// A convolution's stays exact, also when a product gives its image.
func.func @forward(%x: !image, %w: !tt.tensor<32x32xbf16, tile, dram>, %k: !tt.tensor<32x32x3x3xbf16, row_major, host>) -> !image {
  // CHECK: tt.conv2d({{.*}}activation="gelu"
  %0 = tt.linear(%x, %w) : !image
  %1 = tt.conv2d(input_tensor=%0, weight_tensor=%k, in_channels=32, out_channels=32, batch_size=1, input_height=8, input_width=8, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1], dilation=[1, 1], groups=1, activation="gelu") : !image
  func.return %1 : !image
}

// -----

// A convolution with a small share of the weights stays as it is.
func.func @convolutions(%x: !tt.tensor<1x1x4x2xbf16, tile, dram>, %v: tensor<32x2x1x1xbf16> {tt.weight = "v"}, %w: tensor<64x32x1x1xbf16> {tt.weight = "w"}) -> !tt.tensor<1x1x4x64xbf16, tile, dram> {
  // CHECK: tt.conv2d({{.*}}out_channels=32, {{.*}}groups=1) :
  // CHECK: tt.conv2d({{.*}}out_channels=64, {{.*}}groups=1, fast_math=true) :
  %0 = tt.from_torch(%v, [32, 2, 1, 1], "bf16", "row_major", "host") : !tt.tensor<32x2x1x1xbf16, row_major, host>
  %1 = tt.conv2d(input_tensor=%x, weight_tensor=%0, in_channels=2, out_channels=32, batch_size=1, input_height=2, input_width=2, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x4x32xbf16, tile, dram>
  %2 = tt.from_torch(%w, [64, 32, 1, 1], "bf16", "row_major", "host") : !tt.tensor<64x32x1x1xbf16, row_major, host>
  %3 = tt.conv2d(input_tensor=%1, weight_tensor=%2, in_channels=32, out_channels=64, batch_size=1, input_height=2, input_width=2, kernel_size=[1, 1], stride=[1, 1], padding=[0, 0], dilation=[1, 1], groups=1) : !tt.tensor<1x1x4x64xbf16, tile, dram>
  func.return %3 : !tt.tensor<1x1x4x64xbf16, tile, dram>
}
