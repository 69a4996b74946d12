// RUN: ttc-opt %s -p convert-aten-to-tt | filecheck %s --check-prefix WORMHOLE
// RUN: ttc-opt %s -p 'convert-aten-to-tt{target=grayskull}' | filecheck %s --check-prefix GRAYSKULL

// WORMHOLE: tt.mish({{.*}}2xf32
// WORMHOLE: tt.floor
// GRAYSKULL-NOT: {{tt.mish|tt.softplus}}
// GRAYSKULL: tt.log1p({{.*}}2xbf16
// GRAYSKULL: tt.tanh
// GRAYSKULL: aten.floor({{.*}} {fallback = "grayskull has no ttnn.floor"}
func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = aten.mish(%x) : tensor<2xf32>
  %1 = aten.floor(%0) : tensor<2xf32>
  func.return %1 : tensor<2xf32>
}
