// RUN: ROUND_TRIP
// RUN: ttc-opt %s -p convert-aten-to-tt | ttc-opt --print-op-generic | ttc-opt | filecheck %s --check-prefix=TT

func.func @forward(%n: i64, %x: tensor<3xf32>, %xs: tensor<4x3xf32>, %p: tensor<i1>) -> tensor<4x3xf32> {
  // CHECK: %last, %y = aten.while_loop([%n, %x]) : i64, tensor<3xf32> test {
  // CHECK-NEXT: ^bb0(%i: i64, %h: tensor<3xf32>):
  // CHECK-NEXT: %again = aten.number("lt", [%i, 4]) : i1
  // CHECK-NEXT: aten.yield([%again])
  // CHECK-NEXT: } body {
  // TT: tt.while_loop([%n, %{{.*}}]) : i64, !tt.tensor<3xf32, tile, dram> test {
  %last, %y = aten.while_loop([%n, %x]) : i64, tensor<3xf32> test {
  ^bb0(%i: i64, %h: tensor<3xf32>):
    %again = aten.number("lt", [%i, 4]) : i1
    aten.yield([%again])
  } body {
  ^bb0(%j: i64, %g: tensor<3xf32>):
    %next = aten.number("add", [%j, 1]) : i64
    // CHECK: %chosen = aten.cond(%p) : tensor<3xf32> then {
    // CHECK-NEXT: %picked = aten.select.int(%xs, 0, %j) : tensor<3xf32>
    // CHECK: } else {
    // TT: tt.cond(%p) : !tt.tensor<3xf32, tile, dram> then {
    // TT: tt.narrow(%{{.*}}, -2, %j, 1)
    %chosen = aten.cond(%p) : tensor<3xf32> then {
      %picked = aten.select.int(%xs, 0, %j) : tensor<3xf32>
      aten.yield([%picked])
    } else {
      aten.yield([%g])
    }
    aten.yield([%next, %chosen])
  }
  // CHECK: %total, %sums = aten.scan([%y], [%xs]) : tensor<3xf32>, tensor<4x3xf32> body {
  // TT: tt.scan({{.*}}) : !tt.tensor<3xf32, tile, dram>, !tt.tensor<4x1x3xf32, tile, dram> body {
  %total, %sums = aten.scan([%y], [%xs]) : tensor<3xf32>, tensor<4x3xf32> body {
  ^bb0(%carry: tensor<3xf32>, %row: tensor<3xf32>):
    %sum = aten.add.Tensor(%carry, %row) : tensor<3xf32>
    aten.yield([%sum, %sum])
  }
  // CHECK: %ys = aten.map([%sums]) : tensor<4x3xf32> body {
  // TT: tt.map({{.*}}) : !tt.tensor<4x1x3xf32, tile, dram> body {
  %ys = aten.map([%sums]) : tensor<4x3xf32> body {
  ^bb0(%one: tensor<3xf32>):
    aten.yield([%one])
  }
  func.return %ys : tensor<4x3xf32>
}
