// Suspends before a throw, in a destructor that the throw runs, and in a handler that throws again.
#include <cstdio>
#include <stdexcept>
#include <string>

#include "pause.h"

static std::string events;

struct Guard {
  ~Guard() {
    PAUSE();
    events += "unwound ";
  }
};

NOINLINE static void fail(const std::string &why) {
  Guard guard;
  PAUSE();
  throw std::runtime_error(why);
}

NOINLINE static void relay() {
  try {
    fail("broken");
  } catch (const std::exception &error) {
    PAUSE();
    events += error.what();
    throw;
  }
}

int main() {
  try {
    relay();
  } catch (...) {
    PAUSE();
    std::printf("%s again\n", events.c_str());
  }
}
