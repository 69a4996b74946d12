// RUN: ttc-opt %s --split-input-file -p convert-aten-to-tt,dce | filecheck %s

// Loops and branches, and the arguments and results of a function that stay on the device.

// A carry stays on the device, and only the predicate is downloaded, since Python runs the loop.
func.func @while_loop(%n: tensor<i64>) -> tensor<i64> {
  %last = aten.while_loop([%n]) : tensor<i64> test {
  ^bb0(%i: tensor<i64>):
    %again = aten.lt.Scalar(%i, 9) : tensor<i1>
    aten.yield([%again])
  } body {
  ^bb0(%j: tensor<i64>):
    %next = aten.add.Tensor(%j, 1) : tensor<i64>
    aten.yield([%next])
  }
  func.return %last : tensor<i64>
}
// CHECK-LABEL: @while_loop(
// CHECK: %[[N:.*]] = tt.from_torch(%n,
// CHECK: %[[LAST:.*]] = tt.while_loop([%[[N]]]) : !tt.tensor<i32, tile, dram> test {
// CHECK: %[[LESS:.*]] = tt.lt(%i, 9)
// CHECK: %[[BOOL:.*]] = tt.typecast(%[[LESS]], "bf16")
// CHECK: %[[AGAIN:.*]] = tt.to_torch(%[[BOOL]], [], "i1")
// CHECK-NEXT: tt.yield([%[[AGAIN]]])
// CHECK: ^bb0(%j: !tt.tensor<i32, tile, dram>):
// CHECK-NEXT: %[[NEXT:.*]] = tt.add(%j, 1)
// CHECK-NEXT: tt.yield([%[[NEXT]]])
// CHECK: tt.to_torch(%[[LAST]],

// -----

// A number that the device holds, such as the `item` of a carry, is used there and is not read back.
func.func @item(%n: tensor<i64>) -> tensor<i64> {
  %last = aten.while_loop([%n]) : tensor<i64> test {
  ^bb0(%i: tensor<i64>):
    %again = aten.lt.Scalar(%i, 9) : tensor<i1>
    aten.yield([%again])
  } body {
  ^bb0(%j: tensor<i64>):
    %number = aten.item(%j) : i64
    %next = aten.mul.Tensor(%j, %number) : tensor<i64>
    aten.yield([%next])
  }
  func.return %last : tensor<i64>
}
// CHECK-LABEL: @item(
// CHECK: body {
// CHECK-NEXT: ^bb0(%j:
// CHECK-NEXT: %[[NEXT:.*]] = tt.multiply(%j, %j)
// CHECK-NEXT: tt.yield([%[[NEXT]]])

// -----

// A branch's predicate stays on the host, and its result on the device.
func.func @cond(%p: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %chosen = aten.cond(%p) : tensor<2xf32> then {
    %negated = aten.neg(%x) : tensor<2xf32>
    aten.yield([%negated])
  } else {
    aten.yield([%x])
  }
  %y = aten.exp(%chosen) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @cond(
// CHECK: %[[CHOSEN:.*]] = tt.cond(%p) : !tt.tensor<2xf32, tile, dram> then {
// CHECK: %[[NEGATED:.*]] = tt.neg(
// CHECK-NEXT: tt.yield([%[[NEGATED]]])
// CHECK: %[[X:.*]] = tt.from_torch(%x,
// CHECK-NEXT: tt.yield([%[[X]]])
// CHECK: tt.exp(%[[CHOSEN]])

// -----

// A row of a map gets rank 2, so that slicing it from the others cuts no tile.
func.func @map(%xs: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %ys = aten.map([%xs]) : tensor<4x3xf32> body {
  ^bb0(%row: tensor<3xf32>):
    %negated = aten.neg(%row) : tensor<3xf32>
    aten.yield([%negated])
  }
  func.return %ys : tensor<4x3xf32>
}
// CHECK-LABEL: @map(
// CHECK: %[[XS:.*]] = tt.from_torch(%xs,
// CHECK: %[[ROWS:.*]] = tt.reshape(%[[XS]], [4, 1, 3])
// CHECK: %[[STACKED:.*]] = tt.map([%[[ROWS]]]) : !tt.tensor<4x1x3xf32, tile, dram> body {
// CHECK-NEXT: ^bb0(%row: !tt.tensor<1x3xf32, tile, dram>):
// CHECK: tt.reshape(%[[STACKED]], [4, 3])

// -----

// ttnn has no empty tensors, so a loop over no rows just gives its carries back.
func.func @no_rows(%x: tensor<2xf32>, %none: tensor<0x2xf32>) -> tensor<2xf32> {
  %last = aten.scan([%x], [%none]) : tensor<2xf32> body {
  ^bb0(%carry: tensor<2xf32>, %row: tensor<2xf32>):
    aten.yield([%row])
  }
  func.return %last : tensor<2xf32>
}
// CHECK-LABEL: @no_rows(
// CHECK-NEXT: func.return %x

// -----

// An argument or a result that is marked `tt.on_device` gets a ttnn type, and no transfer.
func.func @on_device(%x: tensor<2xf32> {tt.on_device}) -> (tensor<2xf32> {tt.on_device}) {
  %y = aten.exp(%x) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK-LABEL: @on_device(
// CHECK-SAME: %x: !tt.tensor<2xf32, tile, dram> {tt.on_device}) -> (!tt.tensor<2xf32, tile, dram> {tt.on_device})
// CHECK-NEXT: %[[Y:.*]] = tt.exp(%x)
// CHECK-NEXT: func.return %[[Y]]

// -----

// A carry in a dtype that the device lacks stays on the host.
func.func @float64_carry(%x: tensor<2xf64>, %xs: tensor<4x2xf64>) -> tensor<2xf64> {
  %last = aten.scan([%x], [%xs]) : tensor<2xf64> body {
  ^bb0(%carry: tensor<2xf64>, %row: tensor<2xf64>):
    %sum = aten.add.Tensor(%carry, %row) : tensor<2xf64>
    aten.yield([%sum])
  }
  func.return %last : tensor<2xf64>
}
// CHECK-LABEL: @float64_carry(
// CHECK-NEXT: tt.scan([%x], [%xs]) : tensor<2xf64> body {
// CHECK: %[[SUM:.*]] = aten.add.Tensor(%carry, %row) {fallback = "the device does not compute in float64"}
// CHECK-NEXT: tt.yield([%[[SUM]]])
