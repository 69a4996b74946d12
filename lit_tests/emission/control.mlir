// RUN: ttc-opt %s -p aten-to-ttnn -t python | filecheck %s

// CHECK: def forward(device, resident, input_0, input_1):
// CHECK: carry_0 = from_torch_0
// CHECK-NEXT: while True:
// CHECK: to_torch_0 = ttnn.to_torch(
// CHECK: if not to_torch_0:
// CHECK-NEXT: break
// CHECK: if input_1:
// CHECK: exp_0 = ttnn.exp(carry_0)
// CHECK-NEXT: chosen_0 = exp_0
// CHECK-NEXT: del exp_0
// CHECK-NEXT: else:
// CHECK-NEXT: chosen_0 = carry_0
// CHECK-NEXT: del carry_0
// CHECK-NEXT: carry_0 = chosen_0
// CHECK-NEXT: del chosen_0
func.func @forward(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %0 = aten.while_loop([%x]) : tensor<f32> test {
  ^bb0(%a: tensor<f32>):
    %again = aten.lt.Scalar(%a, 9) : tensor<i1>
    aten.yield([%again])
  } body {
  ^bb0(%h: tensor<f32>):
    %y = aten.cond(%p) : tensor<f32> then {
      %exp = aten.exp(%h) : tensor<f32>
      aten.yield([%exp])
    } else {
      aten.yield([%h])
    }
    aten.yield([%y])
  }
  func.return %0 : tensor<f32>
}
