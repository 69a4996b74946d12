// RUN: not ttc-opt %s -p tt-go-faster 2>&1 | filecheck %s --check-prefix PASS
// RUN: not ttc-opt %s -p 'aten-to-ttnn{target=quasar}' 2>&1 | filecheck %s --check-prefix TARGET
// RUN: not ttc-opt %s.missing 2>&1 | filecheck %s --check-prefix FILE
// RUN: not ttc-opt - -t python < %s 2>&1 | filecheck %s --check-prefix EARLY

// PASS: ttc-opt: error: {{.*}}tt-go-faster{{.*}}The passes are: aten-to-ttnn, {{.*}}convert-aten-to-tt
// TARGET: ttc-opt: error: target must be one of wormhole, blackhole, grayskull, not quasar
// FILE: ttc-opt: error: {{.*}}No such file
// EARLY: stdin:11:3: error: aten.relu: is not converted; run convert-aten-to-tt
func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = aten.relu(%x) : tensor<2xf32>
  func.return %0 : tensor<2xf32>
}
