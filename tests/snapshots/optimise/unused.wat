;; fermata opt -g -O1
;; What no export, table or start function reaches goes, cycles included.
(module
  (table (export "table") funcref (elem $in_table))
  (func $in_table)
  (func $ping (call $pong))
  (func $pong (call $ping))
  (func $run (export "run") (result i32) (i32.const 1)))
