// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// A narrow integer is held as int32, and a move needs nothing more.
func.func @moved(%x: tensor<2x3xi8>) -> tensor<3x2xi8> {
  %y = aten.permute(%x, [1, 0]) : tensor<3x2xi8>
  func.return %y : tensor<3x2xi8>
}
// CHECK-LABEL: @moved(
// CHECK: %[[X:.*]] = tt.from_torch(%x, [2, 3], "i32")
// CHECK-NEXT: %[[Y:.*]] = tt.permute(%[[X]], [1, 0])
// CHECK-NEXT: tt.to_torch(%[[Y]], [3, 2], "i8")

// -----

// A sum keeps its low bits, and so does the number.
func.func @wraps(%x: tensor<2xui8>) -> tensor<2xui8> {
  %y = aten.add.Tensor(%x, 300) : tensor<2xui8>
  func.return %y : tensor<2xui8>
}
// CHECK-LABEL: @wraps(
// CHECK: %[[SUM:.*]] = tt.add(%{{.*}}, 44)
// CHECK: aten.full([], 255
// CHECK: tt.bitwise_and(%[[SUM]],

// -----

// A power could overflow int32 too.
func.func @power(%x: tensor<2xui8>) -> tensor<2xui8> {
  %y = aten.pow.Tensor_Scalar(%x, 9) : tensor<2xui8>
  func.return %y : tensor<2xui8>
}
// CHECK-LABEL: @power(
// CHECK: {fallback = "the device does not compute this in uint8"}
