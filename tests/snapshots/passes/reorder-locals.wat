;; fermata opt -g --reorder-locals
;; Unused locals go, and each type is declared once.
(module
  (func $run (export "run") (result i32 f64 i32) (local i32 i64 f64 i32)
    (local.get 0) (local.get 2) (local.get 3)))
