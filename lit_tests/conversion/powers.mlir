// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Powers, rounded quotients and remainders.

// A small whole power is a few products.
func.func @cube(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = aten.pow.Tensor_Scalar(%x, 3) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @cube(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[SQUARE:.*]] = tt.multiply(%[[X]], %[[X]])
// CHECK: %[[Y:.*]] = tt.multiply(%[[SQUARE]], %[[X]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.pow gives NaN for zero to a negative power, so that is the reciprocal of the positive one.
func.func @negative_exponent(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %y = aten.pow.Tensor_Scalar(%x, -2) : tensor<2xbf16>
  func.return %y : tensor<2xbf16>
}
// CHECK-LABEL: @negative_exponent(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[SQUARE:.*]] = tt.multiply(%[[X]], %[[X]])
// CHECK: %[[Y:.*]] = tt.reciprocal(%[[SQUARE]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.pow is wrong for an infinity or a NaN, each of which is its own power but for the sign.
func.func @fractional_exponent(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = aten.pow.Tensor_Scalar(%x, 1.5) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @fractional_exponent(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[LIMIT:.*]] = tt.abs(%[[X]])
// CHECK: %[[MAGNITUDE:.*]] = tt.abs(%[[X]])
// CHECK: %[[FINITE:.*]] = tt.lt(%[[MAGNITUDE]], inf)
// CHECK: %[[POWER:.*]] = tt.pow(%[[X]], 1.5)
// CHECK: %[[Y:.*]] = tt.where(%[[FINITE]], %[[POWER]], %[[LIMIT]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Integers have a kernel that rounds the quotient.
func.func @floor_divide(%x: tensor<2xi64>, %y: tensor<2xi64>) -> tensor<2xi64> {
  %quotient = aten.div.Tensor_mode(%x, %y, rounding_mode="floor") : tensor<2xi64>
  func.return %quotient : tensor<2xi64>
}
// CHECK-LABEL: @floor_divide(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[QUOTIENT:.*]] = tt.div(%[[X]], %[[Y]], rounding_mode="floor")
// CHECK: tt.to_torch(%[[QUOTIENT]],

// -----

// ttnn.fmod gives NaN for an infinite divisor, where PyTorch gives a finite dividend back.
func.func @fmod(%x: tensor<2xbf16>, %y: tensor<2xbf16>) -> tensor<2xbf16> {
  %rest = aten.fmod.Tensor(%x, %y) : tensor<2xbf16>
  func.return %rest : tensor<2xbf16>
}
// CHECK-LABEL: @fmod(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[Y:.*]] = tt.from_torch(%y,
// CHECK: %[[FMOD:.*]] = tt.fmod(%[[X]], %[[Y]])
// CHECK: %[[SIZE:.*]] = tt.abs(%[[Y]])
// CHECK: %[[INFINITE:.*]] = tt.gt(%[[SIZE]], 3.389{{.*}}e+38)
// CHECK: %[[MENDED:.*]] = tt.where(%[[INFINITE]], %[[X]], %[[FMOD]])
// CHECK: %[[MAGNITUDE:.*]] = tt.abs(%[[X]])
// CHECK: %[[FINITE:.*]] = tt.lt(%[[MAGNITUDE]], inf)
// CHECK: %[[REST:.*]] = tt.where(%[[FINITE]], %[[MENDED]], nan)
// CHECK: tt.to_torch(%[[REST]],

// -----

// ttnn.fmod rounds the multiple that it subtracts, so float32 is first reduced by digits whose products are exact.
func.func @long_division(%x: tensor<2xf32>) -> tensor<2xf32> {
  %rest = aten.fmod.Scalar(%x, 0.1) : tensor<2xf32>
  func.return %rest : tensor<2xf32>
}
// CHECK-LABEL: @long_division(
// CHECK-COUNT-3: tt.trunc(
// CHECK: %[[KERNEL:.*]] = tt.fmod(
// CHECK: %[[FMOD:.*]] = tt.where(%{{.*}}, %[[KERNEL]], nan)
// CHECK: %[[MOVED:.*]] = tt.add(%[[FMOD]],
// CHECK: %[[REST:.*]] = tt.where(%{{.*}}, %[[MOVED]], %[[FMOD]])
// CHECK: tt.to_torch(%[[REST]],

// -----

// ttnn.remainder makes -7 of 21 % -7, so for floats it is `fmod`, plus the divisor where their signs differ.
func.func @remainder(%x: tensor<2xf32>) -> tensor<2xf32> {
  %rest = aten.remainder.Scalar(%x, -8) : tensor<2xf32>
  func.return %rest : tensor<2xf32>
}
// CHECK-LABEL: @remainder(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[HOST:.*]] = aten.full([], -8.0, dtype=torch.float32) {once}
// CHECK: %[[DIVISOR:.*]] = tt.from_torch(%[[HOST]], [], "f32")
// CHECK: %[[FMOD:.*]] = tt.fmod(%[[X]], %{{.*}})
// CHECK: %[[SIGN:.*]] = tt.sign(%[[DIVISOR]])
// CHECK: %[[SIGNED:.*]] = tt.multiply(%[[FMOD]], %[[SIGN]])
// CHECK: %[[DIFFER:.*]] = tt.lt(%[[SIGNED]], 0.0)
// CHECK: %[[MOVED:.*]] = tt.add(%[[FMOD]], %[[DIVISOR]])
// CHECK: %[[REST:.*]] = tt.where(%[[DIFFER]], %[[MOVED]], %[[FMOD]])
// CHECK: tt.to_torch(%[[REST]],

// -----

// Capture decomposes the floor of a float quotient, so one that is left falls back.
func.func @floor_divide_floats(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %quotient = aten.div.Tensor_mode(%x, %y, rounding_mode="floor") : tensor<2xf32>
  func.return %quotient : tensor<2xf32>
}
// CHECK-LABEL: @floor_divide_floats(
// CHECK: aten.div.Tensor_mode(%x, %y, rounding_mode="floor")
// CHECK-SAME: {fallback = "the floor of a quotient of floats must be decomposed first"}
