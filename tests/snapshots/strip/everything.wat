;; fermata opt --strip-debug --strip-producers --strip-target-features
;; A section that fermata does not know stays.
(module
  (func $run (export "run") (param $x i32) (result i32) (local.get $x))
  (@producers (language "C" "17"))
  (@custom "target_features" "\01+\08sign-ext")
  (@custom "sourceMappingURL" "\07app.map")
  (@custom "notes" "kept"))
