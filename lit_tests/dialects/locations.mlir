// RUN: ttc-opt %s -p aten-to-ttnn --print-debuginfo | ttc-opt --print-debuginfo | filecheck %s

// A location gains the op's identity, survives each pass, and goes to each op that a pass adds.
// CHECK: tt.fill_padding({{.*}} loc("#0"("aten._softmax"("head"("caf\C3\A9.py":12:0))))
// CHECK: tt.softmax({{.*}} loc("#0"("aten._softmax"("head"("caf\C3\A9.py":12:0))))
func.func @forward(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = aten._softmax(%x, 1, false) : tensor<2x3xf32> loc("aten._softmax"("head"("café.py":12:0)))
  func.return %0 : tensor<2x3xf32>
}
