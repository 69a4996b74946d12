// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Arithmetic, activations and casts.

// ttnn's result has the first operand's dtype, so the operands are promoted first.
func.func @promotion(%x: tensor<2xbf16>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %sum = aten.add.Tensor(%x, %y) : tensor<2xf32>
  func.return %sum : tensor<2xf32>
}
// CHECK-LABEL: @promotion(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[WIDE:.*]] = tt.typecast(%[[X]], "f32")
// CHECK-NEXT: %[[SUM:.*]] = tt.add(%[[WIDE]], %[[Y]]) : !tt.tensor<2xf32, tile, dram>
// CHECK: tt.to_torch(%[[SUM]],

// -----

// `alpha` scales the second operand.
func.func @alpha(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %difference = aten.sub.Tensor(%x, %y, alpha=3) : tensor<2xf32>
  func.return %difference : tensor<2xf32>
}
// CHECK-LABEL: @alpha(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[SCALED:.*]] = tt.multiply(%[[Y]], 3.0)
// CHECK: %[[DIFFERENCE:.*]] = tt.subtract(%[[X]], %[[SCALED]])
// CHECK: tt.to_torch(%[[DIFFERENCE]],

// -----

// Bools are zeros and ones, so their sum, which is an `or`, is a maximum.
func.func @sum_of_bools(%x: tensor<2xi1>, %y: tensor<2xi1>) -> tensor<2xi1> {
  %either = aten.add.Tensor(%x, %y) : tensor<2xi1>
  func.return %either : tensor<2xi1>
}
// CHECK-LABEL: @sum_of_bools(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[EITHER:.*]] = tt.maximum(%[[X]], %[[Y]])
// CHECK: tt.to_torch(%[[EITHER]],

// -----

// In bfloat16, ttnn makes zero of zero times infinity, so a product with zero is taken in float32.
func.func @times_zero(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %y = aten.mul.Tensor(%x, 0) : tensor<2xbf16>
  func.return %y : tensor<2xbf16>
}
// CHECK-LABEL: @times_zero(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[WIDE:.*]] = tt.typecast(%[[X]], "f32")
// CHECK: %[[PRODUCT:.*]] = tt.multiply(%[[WIDE]], 0.0)
// CHECK: %[[Y:.*]] = tt.typecast(%[[PRODUCT]], "bf16")
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.sigmoid gives a number for a NaN, so in float32 the NaN is put back.
func.func @keeps_nan(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = aten.sigmoid(%x) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @keeps_nan(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[SIGMOID:.*]] = tt.sigmoid(%[[X]])
// CHECK: %[[IS_NAN:.*]] = tt.isnan(%[[X]])
// CHECK: %[[Y:.*]] = tt.where(%[[IS_NAN]], nan, %[[SIGMOID]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// An activation after a product has no such guard, so that the two can be fused.
func.func @activation(%x: tensor<2x8xf32>, %w: tensor<8x2xf32>) -> tensor<2x2xf32> {
  %product = aten.mm(%x, %w) : tensor<2x2xf32>
  %y = aten.sigmoid(%product) : tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}
// CHECK-LABEL: @activation(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[W:.*]] = tt.from_torch(%w,
// CHECK: %[[PRODUCT:.*]] = tt.matmul(%[[X]], %[[W]])
// CHECK: %[[Y:.*]] = tt.sigmoid(%[[PRODUCT]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.clamp gives wrong integers for a single bound, so each bound is a maximum or a minimum.
func.func @clamp(%x: tensor<2xi64>) -> tensor<2xi64> {
  %y = aten.clamp(%x, 0) : tensor<2xi64>
  func.return %y : tensor<2xi64>
}
// CHECK-LABEL: @clamp(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.maximum(%[[X]], 0)
// CHECK: tt.to_torch(%[[Y]],

// -----

// An integer is already whole.
func.func @round_integers(%x: tensor<2xi64>) -> tensor<2xi64> {
  %y = aten.ceil(%x) : tensor<2xi64>
  func.return %y : tensor<2xi64>
}
// CHECK-LABEL: @round_integers(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: tt.to_torch(%[[X]],

// -----

// The device has no uint8, so a cast to it wraps around in int32.
func.func @cast_to_uint8(%x: tensor<2xi64>) -> tensor<2xui8> {
  %y = aten._to_copy(%x, dtype=torch.uint8) : tensor<2xui8>
  func.return %y : tensor<2xui8>
}
// CHECK-LABEL: @cast_to_uint8(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[SHIFTED:.*]] = tt.subtract(%[[X]], 0)
// CHECK: %[[HOST:.*]] = aten.full([], 256, dtype=torch.int64) {once}
// CHECK: %[[MODULUS:.*]] = tt.from_torch(%[[HOST]], [], "i32")
// CHECK: %[[WRAPPED:.*]] = tt.remainder(%[[SHIFTED]], %[[MODULUS]])
// CHECK: %[[Y:.*]] = tt.add(%[[WRAPPED]], 0)
// CHECK: tt.to_torch(%[[Y]], [2], "ui8")

// -----

// Wormhole has kernels for mish and floor.
func.func @mish(%x: tensor<2xf32>) -> tensor<2xf32> {
  %mish = aten.mish(%x) : tensor<2xf32>
  %y = aten.floor(%mish) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @mish(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[MISH:.*]] = tt.mish(%[[X]]) : !tt.tensor<2xf32
// CHECK: %[[Y:.*]] = tt.floor(%[[MISH]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Grayskull has no kernel for mish or softplus, so there mish is `x * tanh(log1p(exp(x)))`, in bfloat16.
builtin.module attributes {tt.target = #tt.target<grayskull>} {
  func.func @mish_on_grayskull(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = aten.mish(%x) : tensor<2xf32>
    func.return %y : tensor<2xf32>
  }
}
// CHECK-LABEL: @mish_on_grayskull(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK-NEXT: %[[EXP:.*]] = tt.exp(%[[X]])
// CHECK-NEXT: %[[SMOOTH:.*]] = tt.log1p(%[[EXP]]) {rounded} : !tt.tensor<2xbf16
// CHECK-NEXT: %[[LARGE:.*]] = tt.gt(%[[X]], 20.0)
// CHECK-NEXT: %[[SOFTPLUS:.*]] = tt.where(%[[LARGE]], %[[X]], %[[SMOOTH]])
// CHECK-NEXT: %[[TANH:.*]] = tt.tanh(%[[SOFTPLUS]])
// CHECK: %[[Y:.*]] = tt.multiply(%[[X]], %[[TANH]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// An op falls back if the chip lacks its kernel and ttc has no formula.
builtin.module attributes {tt.target = #tt.target<grayskull>} {
  func.func @floor_on_grayskull(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = aten.floor(%x) : tensor<2xf32>
    func.return %y : tensor<2xf32>
  }
}
// CHECK-LABEL: @floor_on_grayskull(
// CHECK: aten.floor(%x) {fallback = "grayskull has no ttnn.floor"}

// -----

// ttnn.elu has no `input_scale`.
func.func @elu_with_input_scale(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = aten.elu(%x, 1.0, 1.0, 2.0) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @elu_with_input_scale(
// CHECK: aten.elu(%x, 1.0, 1.0, 2.0) {fallback = "ttnn.elu cannot scale its input"}
