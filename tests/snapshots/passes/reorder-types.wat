;; fermata opt -g --reorder-types
;; The unused type goes.
(module
  (type $unused (func (param f64)))
  (func $run (export "run") (param i32)))
