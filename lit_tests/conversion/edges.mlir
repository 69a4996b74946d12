// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// A carry stays on the device, and only the predicate is downloaded. A number that the device holds is used there.
// CHECK-LABEL: @forward
func.func @forward(%n: tensor<i64>) -> tensor<i64> {
  // CHECK-NEXT: tt.from_torch(%n
  // CHECK: tt.lt(%i, 9)
  // CHECK: tt.to_torch({{.*}}, "i1")
  // CHECK: body {
  // CHECK-NEXT: ^bb0
  // CHECK-NEXT: tt.multiply(%j, %j)
  // CHECK-NEXT: tt.yield
  %0 = aten.while_loop([%n]) : tensor<i64> test {
  ^bb0(%i: tensor<i64>):
    %p = aten.lt.Scalar(%i, 9) : tensor<i1>
    aten.yield([%p])
  } body {
  ^bb0(%j: tensor<i64>):
    %number = aten.item(%j) : i64
    %next = aten.mul.Tensor(%j, %number) : tensor<i64>
    aten.yield([%next])
  }
  func.return %0 : tensor<i64>
}

// -----

// CHECK-LABEL: @forward
// CHECK-SAME: (%x: !tt.tensor<2xf32, tile, dram> {tt.on_device}) -> (!tt.tensor<2xf32, tile, dram> {tt.on_device})
// CHECK-NEXT: tt.exp(%x)
// CHECK-NEXT: func.return
func.func @forward(%x: tensor<2xf32> {tt.on_device}) -> (tensor<2xf32> {tt.on_device}) {
  %0 = aten.exp(%x) : tensor<2xf32>
  func.return %0 : tensor<2xf32>
}

// -----

// A loop over no rows gives its carries back.
// CHECK-LABEL: @forward
// CHECK-NEXT: func.return %x
func.func @forward(%x: tensor<2xf32>, %none: tensor<0x2xf32>) -> tensor<2xf32> {
  %0 = aten.scan([%x], [%none]) : tensor<2xf32> body {
  ^bb0(%carry: tensor<2xf32>, %row: tensor<2xf32>):
    aten.yield([%row])
  }
  func.return %0 : tensor<2xf32>
}
