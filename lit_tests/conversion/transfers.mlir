// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// What runs where, and which device dtype holds each of PyTorch's.

// A value stays on the device from one op to the next.
func.func @stays_on_device(%x: tensor<2xf32>) -> tensor<2xf32> {
  %e = aten.exp(%x) : tensor<2xf32>
  %y = aten.neg(%e) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @stays_on_device(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "f32")
// CHECK: %[[EXP:.*]] = tt.exp(%[[X]])
// CHECK: %[[Y:.*]] = tt.neg(%[[EXP]])
// CHECK: tt.to_torch(%[[Y]], [2], "f32")

// -----

// An op that has no lowering runs in PyTorch, between a download and an upload, and says why.
func.func @fallback(%x: tensor<2xf32>) -> tensor<2xf32> {
  %e = aten.exp(%x) : tensor<2xf32>
  %gamma = aten.lgamma(%e) : tensor<2xf32>
  %y = aten.neg(%gamma) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @fallback(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "f32")
// CHECK: %[[EXP:.*]] = tt.exp(%[[X]])
// CHECK: %[[HOST:.*]] = tt.to_torch(%[[EXP]], [2], "f32")
// CHECK: %[[GAMMA:.*]] = aten.lgamma(%[[HOST]]) {fallback = "ttc has no lowering for aten.lgamma"}
// CHECK: %[[BACK:.*]] = tt.from_torch(%[[GAMMA]], [2], "f32")
// CHECK: %[[Y:.*]] = tt.neg(%[[BACK]])
// CHECK: tt.to_torch(%[[Y]], [2], "f32")

// -----

// What depends on weights alone runs once, on the host, unless it is random.
func.func @weights(%w: tensor<2xf32> {tt.weight = "w"}) -> tensor<2xf32> {
  %gamma = aten.lgamma(%w) : tensor<2xf32>
  %y = aten.rand_like(%gamma) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @weights(
// CHECK: %[[GAMMA:.*]] = aten.lgamma(%w) {once}
// CHECK: aten.rand_like(%[[GAMMA]]) {fallback = "ttc has no lowering for aten.rand_like"}

// -----

// float16 is held as float32, the only device dtype that has all its values.
func.func @float16(%x: tensor<2xf16>) -> tensor<2xf16> {
  %y = aten.neg(%x) : tensor<2xf16>
  func.return %y : tensor<2xf16>
}
// CHECK-LABEL: @float16(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "f32")
// CHECK: %[[Y:.*]] = tt.neg(%[[X]])
// CHECK: tt.to_torch(%[[Y]], [2], "f16")

// -----

// Grayskull has only bfloat16, so the upload saturates, to keep large values finite, and the ops are marked as rounded.
builtin.module attributes {tt.target = #tt.target<grayskull>} {
  func.func @float32_on_grayskull(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = aten.neg(%x) : tensor<2xf32>
    func.return %y : tensor<2xf32>
  }
}
// CHECK-LABEL: @float32_on_grayskull(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "bf16", saturate=true)
// CHECK: %[[Y:.*]] = tt.neg(%[[X]]) {rounded}
// CHECK: tt.to_torch(%[[Y]], [2], "f32")

// -----

// ttnn has no empty tensors, so the host makes an empty result.
func.func @empty(%x: tensor<0x2xf32>) -> tensor<0x2xf32> {
  %y = aten.neg(%x) : tensor<0x2xf32>
  func.return %y : tensor<0x2xf32>
}
// CHECK-LABEL: @empty(
// CHECK: %[[Y:.*]] = aten.empty.memory_format([0, 2], dtype=torch.float32) {once}
// CHECK: func.return %[[Y]]

// -----

// float64 falls back, since the device would lose precision.
func.func @float64(%x: tensor<2xf64>) -> tensor<2xf64> {
  %y = aten.neg(%x) : tensor<2xf64>
  func.return %y : tensor<2xf64>
}
// CHECK-LABEL: @float64(
// CHECK: aten.neg(%x) {fallback = "the device does not compute in float64"}

// -----

// int64 is held as int32, so a number beyond that falls back.
func.func @large_integer(%x: tensor<2xi64>) -> tensor<2xi64> {
  %y = aten.add.Tensor(%x, 4294967296) : tensor<2xi64>
  func.return %y : tensor<2xi64>
}
// CHECK-LABEL: @large_integer(
// CHECK: aten.add.Tensor(%x, 4294967296) {fallback = "4294967296 does not fit int32, the device's widest integer"}
