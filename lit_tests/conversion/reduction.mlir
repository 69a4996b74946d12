// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Sums, products, extremes and softmax.

// A tt reduction keeps its dimensions and counts them from the end, and a reshape then drops them.
func.func @sum(%x: tensor<2x3x4xf32>) -> tensor<2x4xf32> {
  %y = aten.sum.dim_IntList(%x, [1]) : tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}
// CHECK-LABEL: @sum(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[SUM:.*]] = tt.sum(%[[X]], [-2])
// CHECK: %[[Y:.*]] = tt.reshape(%[[SUM]], [2, 4])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A sum of bools counts in integers.
func.func @count(%flags: tensor<2x3xi1>) -> tensor<2x1xi64> {
  %y = aten.sum.dim_IntList(%flags, [1], true) : tensor<2x1xi64>
  func.return %y : tensor<2x1xi64>
}
// CHECK-LABEL: @count(
// CHECK: %[[FLAGS:.*]] = tt.from_torch(%flags,
// CHECK: %[[INTEGERS:.*]] = tt.typecast(%[[FLAGS]], "i32")
// CHECK: %[[Y:.*]] = tt.sum(%[[INTEGERS]], [-1])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn ranks a NaN by its sign, so a maximum tests for one, which must win.
func.func @amax(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %y = aten.amax(%x, [1], true) : tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}
// CHECK-LABEL: @amax(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[MAX:.*]] = tt.max(%[[X]], [-1])
// CHECK: %[[IS_NAN:.*]] = tt.isnan(%[[X]])
// CHECK: %[[ANY_NAN:.*]] = tt.max(%[[IS_NAN]], [-1])
// CHECK: %[[Y:.*]] = tt.where(%[[ANY_NAN]], nan, %[[MAX]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// `argmin` of integers is `argmax` of their complements, which cannot overflow as a negation can.
func.func @argmin(%x: tensor<2x3xi64>) -> tensor<2xi64> {
  %y = aten.argmin(%x, 1) : tensor<2xi64>
  func.return %y : tensor<2xi64>
}
// CHECK-LABEL: @argmin(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[COMPLEMENT:.*]] = tt.bitwise_not(%[[X]])
// CHECK: %[[INDEX:.*]] = tt.argmax(%[[COMPLEMENT]], -1)
// CHECK: %[[SIGNED:.*]] = tt.typecast(%[[INDEX]], "i32")
// CHECK: %[[Y:.*]] = tt.reshape(%[[SIGNED]], [2])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.prod multiplies in bfloat16, so a product is the end of a running product.
func.func @prod(%x: tensor<2x3xf32>) -> tensor<2x1xf32> {
  %y = aten.prod.dim_int(%x, 1, true) : tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}
// CHECK-LABEL: @prod(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[RUNNING:.*]] = tt.cumprod(%[[X]], -1)
// CHECK: %[[Y:.*]] = tt.slice(%[[RUNNING]], [0, 2], [2, 3], [1, 1])
// CHECK: tt.to_torch(%[[Y]],

// -----

// ttnn.softmax gives finite values for a row that is all -inf, where PyTorch gives NaN.
func.func @softmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = aten._softmax(%x, 1, false) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @softmax(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[MAX:.*]] = tt.max(%[[X]], [-1])
// CHECK: %[[UNDEFINED:.*]] = tt.eq(%[[MAX]], -inf)
// CHECK: %[[SOFTMAX:.*]] = tt.softmax(%[[X]], -1)
// CHECK: %[[Y:.*]] = tt.where(%[[UNDEFINED]], nan, %[[SOFTMAX]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// `log_softmax` takes the maximum off first, so that no exponential overflows.
func.func @log_softmax(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = aten._log_softmax(%x, 1, false) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @log_softmax(
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[MAX:.*]] = tt.max(%[[X]], [-1])
// CHECK: %[[SHIFTED:.*]] = tt.subtract(%[[X]], %[[MAX]])
// CHECK: %[[EXP:.*]] = tt.exp(%[[SHIFTED]])
// CHECK: %[[SUM:.*]] = tt.sum(%[[EXP]], [-1])
// CHECK: %[[LOG:.*]] = tt.log(%[[SUM]])
// CHECK: %[[Y:.*]] = tt.subtract(%[[SHIFTED]], %[[LOG]])
// CHECK: tt.to_torch(%[[Y]],
