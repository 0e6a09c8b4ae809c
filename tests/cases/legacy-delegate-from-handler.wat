;; A try inside a handler pauses, and delegates past the try that is next outside it.
;; expect: 40
;; engine: node
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $oops (param i32))
  (func (export "run") (result i32)
    try $right (result i32)
      try (result i32)
        try (result i32)
          (throw $oops (call $pause (call $tick)))
        catch $oops
          try (param i32) (result i32)
            (throw $oops (call $pause))
          delegate $right
        end
      catch $oops
        (i32.add (call $pause) (i32.const 5000))
      end
    catch $oops
      (call $pause)
    end)
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
