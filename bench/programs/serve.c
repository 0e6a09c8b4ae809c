// A request handler that waits for its host twenty calls deep, with a little on the C stack in each.
__attribute__((import_module("env"), import_name("wait"))) int wait(int);

__attribute__((noinline)) static int descend(int depth, int request) {
  volatile int kept[8] = {request};
  return (depth ? descend(depth - 1, request) : wait(request)) + kept[depth % 8];
}

__attribute__((export_name("serve"))) int serve(int request) { return descend(19, request); }
