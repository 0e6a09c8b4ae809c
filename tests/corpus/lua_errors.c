/* Lua with a real setjmp. Each line is flushed from inside protected calls that an error then leaves. */
#include <stdio.h>

#include "lauxlib.h"
#include "lualib.h"

/* The io and os libraries name these, which wasi-libc lacks. */
FILE *tmpfile(void) { return NULL; }
int system(const char *command) { return -1; }

static const char SCRIPT[] =
    "local function say(...) print(...) io.flush() end\n"
    "local function dive(depth)\n"
    "  if depth == 0 then say('bottom') error({count = 0}) end\n"
    "  local _, problem = pcall(dive, depth - 1)\n"
    "  say('passing', problem.count)\n"
    "  error({count = problem.count + 1})\n"
    "end\n"
    "say('nested', select(2, pcall(dive, 20)).count)\n"
    "say(xpcall(function() return 1 + {} end, function() say('handler') return 'handled' end))\n"
    "say(pcall(table.sort, {3, 2, 1}, function() say('comparing') error('no order', 0) end))\n"
    "say(pcall(function()\n"
    "  local _ <close> = setmetatable({}, {__close = function(_, why) say('closing', why) error('again', 0) end})\n"
    "  error('first', 0)\n"
    "end))\n"
    "local steps = coroutine.wrap(function()\n"
    "  for step = 1, 3 do say(pcall(function() error(coroutine.yield(step), 0) end)) end\n"
    "  error('spent', 0)\n"
    "end)\n"
    "for round = 1, 4 do say(pcall(steps, 'round ' .. round)) end\n"
    "say((load('return +')))\n"
    "error('uncaught', 0)\n";

int main(void) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  if (luaL_dostring(lua, SCRIPT)) puts(lua_tostring(lua, -1));
  lua_close(lua);
}
