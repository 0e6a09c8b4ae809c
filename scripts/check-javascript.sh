#!/usr/bin/env bash
# Runs ESLint on all JavaScript in the repository, and checks the JSDoc types of what we ship with tsc.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/tools.sh node
export NODE_PATH
NODE_PATH=$(cd "${FERMATA_TOOLS:-target/tools}" && pwd)/node_modules

# Usage: javascript_in DIRECTORY
javascript_in() {
  find "$1" \( -name target -o -name node_modules -o -name '.?*' \) -prune -o -regex '.*\.[cm]?js' -print
}
mapfile -t all < <(javascript_in .)
mapfile -t shipped < <(javascript_in runtime-wasm)

"$NODE_PATH/.bin/eslint" --config scripts/eslint.config.cjs --max-warnings 0 "${all[@]}"

[ ${#shipped[@]} = 0 ] || "$NODE_PATH/.bin/tsc" --noEmit --strict --allowJs --checkJs --skipLibCheck --target esnext \
  --module nodenext --lib esnext,dom --typeRoots "$NODE_PATH/@types" --types node "${shipped[@]}"
