;; fermata opt -g --emit-exnref
;; show: $handlers $delegates
(module
  (import "env" "work" (func $work))
  (import "env" "report" (func $report (param i32)))
  (tag $oops (param i32))
  (func $handlers
    try
      call $work
    catch $oops
      call $report
    catch_all
      call $work
      rethrow 0
    end)
  (func $delegates
    try $outer
      try
        try
          call $work
        delegate $outer
        try
          call $work
        delegate 0
      catch_all
      end
    catch $oops
      call $report
    end))
