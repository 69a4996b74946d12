// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Tensors that are made of constants, of Python numbers, or at random.

// A tensor of constants needs no lowering: PyTorch makes it once.
func.func @constant(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %ones = aten.full([2, 3], 1.0, dtype=torch.float32) : tensor<2x3xf32>
  %y = aten.add.Tensor(%x, %ones) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @constant(
// CHECK: %[[HOST:.*]] = aten.full([2, 3], 1.0, dtype=torch.float32) {once}
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK: %[[ONES:.*]] = tt.from_torch(%[[HOST]], [2, 3], "f32")
// CHECK: %[[Y:.*]] = tt.add(%[[X]], %[[ONES]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A number that is known only at run time is uploaded alone, and repeated on the device.
func.func @full_of_a_number(%n: f64) -> tensor<2x3xf32> {
  %y = aten.full([2, 3], %n, dtype=torch.float32) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @full_of_a_number(
// CHECK: %[[N:.*]] = tt.from_torch(%n,
// CHECK: %[[ONE:.*]] = tt.reshape(%[[N]], [1, 1])
// CHECK: %[[Y:.*]] = tt.repeat(%[[ONE]], [2, 3])
// CHECK: tt.to_torch(%[[Y]],

// -----

// A range that starts at a run-time number is a constant range plus that number.
func.func @range_from_a_number(%start: i64) -> tensor<4xi64> {
  %end = aten.number("add", [%start, 4]) : i64
  %y = aten.arange.start_step(%start, %end) : tensor<4xi64>
  func.return %y : tensor<4xi64>
}
// CHECK-LABEL: @range_from_a_number(
// CHECK: %[[START:.*]] = tt.from_torch(%start,
// CHECK: %[[FIRST:.*]] = tt.reshape(%[[START]], [1])
// CHECK: %[[HOST:.*]] = aten.arange.start_step(0, 4) {once}
// CHECK: %[[RANGE:.*]] = tt.from_torch(%[[HOST]], [4], "i32")
// CHECK: %[[Y:.*]] = tt.add(%[[RANGE]], %[[FIRST]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// The device draws random numbers, with a new seed from PyTorch's generator on each call.
func.func @rand() -> tensor<2x3xf32> {
  %y = aten.rand([2, 3], dtype=torch.float32) : tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}
// CHECK-LABEL: @rand(
// CHECK: %[[SEED:.*]] = aten.seed()
// CHECK: %[[Y:.*]] = tt.rand([2, 3], seed=%[[SEED]])
// CHECK: tt.to_torch(%[[Y]],

// -----

// Random bfloat16 numbers are capped first, so that none rounds up to one.
func.func @rand_bfloat16() -> tensor<2x3xbf16> {
  %y = aten.rand([2, 3], dtype=torch.bfloat16) : tensor<2x3xbf16>
  func.return %y : tensor<2x3xbf16>
}
// CHECK-LABEL: @rand_bfloat16(
// CHECK: %[[UNIFORM:.*]] = tt.rand([2, 3], seed=%{{.*}})
// CHECK: %[[CAPPED:.*]] = tt.minimum(%[[UNIFORM]], 0.99609375)
// CHECK: %[[Y:.*]] = tt.typecast(%[[CAPPED]], "bf16")
// CHECK: tt.to_torch(%[[Y]],

// -----

// Grayskull has no float32, in which ttnn draws random numbers, so `rand` falls back.
builtin.module attributes {tt.target = #tt.target<grayskull>} {
  func.func @rand_on_grayskull() -> tensor<2x3xf32> {
    %y = aten.rand([2, 3], dtype=torch.float32) : tensor<2x3xf32>
    func.return %y : tensor<2x3xf32>
  }
}
// CHECK-LABEL: @rand_on_grayskull(
// CHECK: aten.rand([2, 3], dtype=torch.float32) {fallback = "ttnn.rand needs float32, which grayskull lacks"}
