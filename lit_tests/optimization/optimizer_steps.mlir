// RUN: ttc-opt %s -p tt-update-in-place | filecheck %s

// The averages and the weight are written where they lie. The gradient is no updated argument, so it stays as it is.
// CHECK-LABEL: func.func @forward
// CHECK:       tt.start_writes
// CHECK-NEXT:  tt.moreh_adamw(%p, %g, %m, %v, {{.*}}in_place=true
// CHECK-NEXT:  tt.addcmul(%p, {{.*}}in_place=true
// CHECK-NEXT:  tt.inverse_root
// CHECK-NEXT:  tt.addcmul(%g, %g, %g, value=%rate) :
!t = !tt.tensor<1x4x8xbf16, tile, dram>
func.func @forward(%p: !t {tt.on_device, tt.updated}, %g: !t {tt.on_device}, %m: !t {tt.on_device, tt.updated},
    %v: !t {tt.on_device, tt.updated}, %one: !tt.tensor<1x1x1xbf16, tile, dram> {tt.on_device}, %rate: f64, %step: i64) -> (!t, !t, !t, !t, !t) {
  %direction, %m1, %v1 = tt.moreh_adamw(%p, %g, %m, %v, 1.0, 0.9, 0.999, 1.0e-08, 1.01, %step) : !t, !t, !t
  %p1 = tt.addcmul(%p, %direction, %one, value=%rate) : !t
  %scale = tt.inverse_root(%v1, %rate) : !t
  %g1 = tt.addcmul(%g, %g, %g, value=%rate) : !t
  func.return %p1, %m1, %v1, %scale, %g1 : !t, !t, !t, !t, !t
}
