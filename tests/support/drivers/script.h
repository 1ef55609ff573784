// What a stand-in driver is to do. It is read from LIBRARY.conf, so it needs neither the environment nor a
// path outside the sandbox. tests/support/drivers.py writes the file and describes each setting.
#pragma once

#pragma GCC visibility push(hidden)

enum { kMaxCards = 32 };

struct Card {
  char name[128];
  unsigned char uuid[16];
  int has_uuid;
  char pci[32];
  unsigned vendor;
  int major;
  int minor;
};

struct Script {
  struct Card cards[kMaxCards];
  int count;
  char version[64];
  char backend[1024];
  int init_error;
  int context_error;
  int module_error;
  int launch_error;
};

/// Read at the first call, which also aborts, hangs or prints if the script says so. `visible` names the
/// variable that selects cards by index or UUID, or is null.
const struct Script* script(const char* visible);

#pragma GCC visibility pop
