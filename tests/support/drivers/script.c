#include "script.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct Script current;

static int number(const char* text, int base) {
  return (int)strtol(text, NULL, base);
}

/// VENDOR|MAJOR|MINOR|UUID|PCI|NAME
static void add_card(char* text) {
  struct Card* card = &current.cards[current.count++];
  card->vendor = number(strsep(&text, "|"), 16);
  card->major = number(strsep(&text, "|"), 10);
  card->minor = number(strsep(&text, "|"), 10);
  const char* uuid = strsep(&text, "|");
  card->has_uuid = strlen(uuid) == 2 * sizeof card->uuid;
  for (size_t i = 0; card->has_uuid && i < sizeof card->uuid; ++i) {
    const char pair[] = {uuid[2 * i], uuid[2 * i + 1], 0};
    card->uuid[i] = number(pair, 16);
  }
  snprintf(card->pci, sizeof card->pci, "%s", strsep(&text, "|"));
  snprintf(card->name, sizeof card->name, "%s", text);
}

static void misbehave(const char* how) {
  if (strcmp(how, "abort") == 0) {
    fputs("stand-in driver: assertion failed\n", stderr);
    abort();
  }
  while (strcmp(how, "hang") == 0) {
    pause();
  }
  for (int line = 0; strcmp(how, "noisy") == 0 && line < 100000; ++line) {
    printf("\npleat-listing\n\x1b[2J\xff%c", 0);
  }
  fflush(stdout);
}

static void reshuffle(void) {
  unsigned seed = getpid();
  for (int i = current.count - 1; i > 0; --i) {
    const int other = rand_r(&seed) % (i + 1);
    const struct Card card = current.cards[i];
    current.cards[i] = current.cards[other];
    current.cards[other] = card;
  }
}

static int find_card(const struct Script* all, const char* entry) {
  if (strncmp(entry, "GPU-", 4) != 0) {
    return number(entry, 10);
  }
  for (int i = 0; i < all->count; ++i) {
    const unsigned char* uuid = all->cards[i].uuid;
    char start[16];
    snprintf(start, sizeof start, "GPU-%02x%02x%02x%02x", uuid[0], uuid[1], uuid[2], uuid[3]);
    if (strncmp(entry, start, strlen(start)) == 0) {
      return i;
    }
  }
  return -1;
}

static void keep_visible(const char* list) {
  const struct Script all = current;
  char copy[1024];
  snprintf(copy, sizeof copy, "%s", list);
  current.count = 0;
  for (char* rest = copy; rest != NULL && *rest != 0;) {
    const int index = find_card(&all, strsep(&rest, ","));
    if (index < 0 || index >= all.count) {
      break;
    }
    current.cards[current.count++] = all.cards[index];
  }
}

static void apply(const char* key, char* value) {
  if (strcmp(key, "card") == 0 && current.count < kMaxCards) {
    add_card(value);
  } else if (strcmp(key, "version") == 0) {
    snprintf(current.version, sizeof current.version, "%s", value);
  } else if (strcmp(key, "backend") == 0) {
    snprintf(current.backend, sizeof current.backend, "%s", value);
  } else if (strcmp(key, "init_error") == 0) {
    current.init_error = number(value, 10);
  } else if (strcmp(key, "context_error") == 0) {
    current.context_error = number(value, 10);
  } else if (strcmp(key, "module_error") == 0) {
    current.module_error = number(value, 10);
  } else if (strcmp(key, "launch_error") == 0) {
    current.launch_error = number(value, 10);
  } else if (strcmp(key, "behaviour") == 0) {
    misbehave(value);
  } else if (strcmp(key, "reshuffle") == 0) {
    reshuffle();
  } else if (strcmp(key, "marker") == 0 && access(value, F_OK) != 0) {
    current.count = 0;
  }
}

const struct Script* script(const char* visible) {
  static int done;
  if (done) {
    return &current;
  }
  done = 1;
  Dl_info self;
  dladdr(&current, &self);
  char line[4096];
  snprintf(line, sizeof line, "%s.conf", self.dli_fname);
  FILE* file = fopen(line, "re");
  if (file == NULL) {
    perror(line);
    abort();
  }
  while (fgets(line, sizeof line, file) != NULL) {
    line[strcspn(line, "\n")] = 0;
    char* value = line;
    const char* key = strsep(&value, " ");
    apply(key, value != NULL ? value : "");
  }
  fclose(file);
  const char* list = visible != NULL ? getenv(visible) : NULL;
  if (list != NULL) {
    keep_visible(list);
  }
  return &current;
}
