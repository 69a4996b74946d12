// RUN: ttc-opt %s -p aten-identify-ops --print-debuginfo | filecheck %s

func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  // Two ops of one source line can be told apart.
  // CHECK: aten.relu(%x) {{.*}} loc("#1"("model.py":3:0))
  // CHECK-NEXT: aten.relu(%0) {{.*}} loc("#2"("model.py":3:0))
  %0 = aten.relu(%x) : tensor<2xf32> loc("model.py":3:0)
  %1 = aten.relu(%0) : tensor<2xf32> loc("model.py":3:0)

  // An op keeps the identity that it has, but a copy of its line gets another.
  // CHECK-NEXT: aten.exp(%1) {{.*}} loc("#0"("model.py":4:0))
  // CHECK-NEXT: aten.exp(%2) {{.*}} loc("#3"("model.py":4:0))
  %2 = aten.exp(%1) : tensor<2xf32> loc("#0"("model.py":4:0))
  %3 = aten.exp(%2) : tensor<2xf32> loc("#0"("model.py":4:0))
  func.return %3 : tensor<2xf32>
}
