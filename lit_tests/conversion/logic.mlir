// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Comparisons, logic and bits.

// Integers are int32 on the device, and bools are bfloat16.
func.func @comparison(%x: tensor<2xi64>) -> tensor<2xi1> {
  %negative = aten.lt.Scalar(%x, 0) : tensor<2xi1>
  func.return %negative : tensor<2xi1>
}
// CHECK-LABEL: @comparison(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "i32")
// CHECK: %[[LESS:.*]] = tt.lt(%[[X]], 0)
// CHECK: %[[BOOL:.*]] = tt.typecast(%[[LESS]], "bf16")
// CHECK: tt.to_torch(%[[BOOL]], [2], "i1")

// -----

// An integer meets a float in float32, as in PyTorch.
func.func @integer_with_float(%x: tensor<2xi64>) -> tensor<2xi1> {
  %less = aten.lt.Scalar(%x, 2.5) : tensor<2xi1>
  func.return %less : tensor<2xi1>
}
// CHECK-LABEL: @integer_with_float(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "i32")
// CHECK: %[[FLOAT:.*]] = tt.typecast(%[[X]], "f32")
// CHECK: %[[LESS:.*]] = tt.lt(%[[FLOAT]], 2.5)
// CHECK: %[[BOOL:.*]] = tt.typecast(%[[LESS]], "bf16")
// CHECK: tt.to_torch(%[[BOOL]], [2], "i1")

// -----

// A bfloat16 NaN turns infinite on the device, so the input is uploaded as float32 to be tested.
func.func @isnan(%x: tensor<2xbf16>) -> tensor<2xi1> {
  %y = aten.isnan(%x) : tensor<2xi1>
  func.return %y : tensor<2xi1>
}
// CHECK-LABEL: @isnan(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "f32")
// CHECK: %[[IS_NAN:.*]] = tt.isnan(%[[X]])
// CHECK: %[[BOOL:.*]] = tt.typecast(%[[IS_NAN]], "bf16")
// CHECK: tt.to_torch(%[[BOOL]], [2], "i1")

// -----

// A logical op first tests an operand that is not a bool for zero.
func.func @logical_and(%x: tensor<2xf32>, %flags: tensor<2xi1>) -> tensor<2xi1> {
  %y = aten.logical_and(%x, %flags) : tensor<2xi1>
  func.return %y : tensor<2xi1>
}
// CHECK-LABEL: @logical_and(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "f32")
// CHECK: %[[FLAGS:.*]] = tt.from_torch(%flags, [2], "bf16")
// CHECK: %[[NONZERO:.*]] = tt.ne(%[[X]], 0)
// CHECK: %[[BOOL:.*]] = tt.typecast(%[[NONZERO]], "bf16")
// CHECK: %[[Y:.*]] = tt.logical_and(%[[BOOL]], %[[FLAGS]])
// CHECK: tt.to_torch(%[[Y]], [2], "i1")

// -----

// Bools are floats on the device, so a bitwise op on them is the logical one.
func.func @bitwise_or_of_bools(%x: tensor<2xi1>, %y: tensor<2xi1>) -> tensor<2xi1> {
  %either = aten.bitwise_or.Tensor(%x, %y) : tensor<2xi1>
  func.return %either : tensor<2xi1>
}
// CHECK-LABEL: @bitwise_or_of_bools(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "bf16")
// CHECK: %[[Y:.*]] = tt.from_torch(%y, [2], "bf16")
// CHECK: %[[EITHER:.*]] = tt.logical_or(%[[X]], %[[Y]])
// CHECK: tt.to_torch(%[[EITHER]], [2], "i1")

// -----

// ttnn loses the sign beyond 31 places, so a shift stops there.
func.func @right_shift(%x: tensor<2xi32>, %places: tensor<2xi32>) -> tensor<2xi32> {
  %y = aten.bitwise_right_shift.Tensor(%x, %places) : tensor<2xi32>
  func.return %y : tensor<2xi32>
}
// CHECK-LABEL: @right_shift(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2], "i32")
// CHECK: %[[PLACES:.*]] = tt.from_torch(%places, [2], "i32")
// CHECK: %[[CAPPED:.*]] = tt.minimum(%[[PLACES]], 31)
// CHECK: %[[Y:.*]] = tt.bitwise_right_shift(%[[X]], %[[CAPPED]])
// CHECK: tt.to_torch(%[[Y]], [2], "i32")

// -----

// A comparison that PyTorch makes in float16 falls back if that would round an operand.
func.func @float16(%x: tensor<2xf16>, %y: tensor<2xi64>) -> tensor<2xi1> {
  %same = aten.eq.Tensor(%x, %y) : tensor<2xi1>
  func.return %same : tensor<2xi1>
}
// CHECK-LABEL: @float16(
// CHECK: aten.eq.Tensor(%x, %y) {fallback = "PyTorch rounds both sides to float16 first, which the device cannot"}

// -----

// A comparison with a number that the tensor's dtype cannot hold falls back.
func.func @wrapped_number(%x: tensor<2xui8>) -> tensor<2xi1> {
  %same = aten.eq.Scalar(%x, 300) : tensor<2xi1>
  func.return %same : tensor<2xi1>
}
// CHECK-LABEL: @wrapped_number(
// CHECK: aten.eq.Scalar(%x, 300) {fallback = "PyTorch wraps 300 around to fit the tensor's dtype"}
