;; fermata opt -g --memory-packing
;; A long run of zeros splits a segment.
(module
  (memory (export "memory") 1)
  (data (i32.const 16) "\00\00head\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00tail\00"))
