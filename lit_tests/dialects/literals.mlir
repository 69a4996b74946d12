// RUN: ROUND_TRIP

// CHECK: aten.opaque("a.b.c", [-inf, inf, nan, -nan, -0.0, 0.0, 0, false])
aten.opaque("a.b.c", [-inf, inf, nan, -nan, -0.0, 0.0, 0, false])
// CHECK-NEXT: [1.0e-12, 0.30000000000000004, -3.4028234663852886e+38, 9223372036854775807, complex(1.0, -0.0)]
aten.opaque("a.b.c", [1.0e-12, 0.30000000000000004, -3.4028234663852886e+38, 9223372036854775807, complex(1.0, -0.0)])
