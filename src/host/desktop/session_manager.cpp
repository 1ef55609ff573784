#include "pleat/host/desktop/session_manager.h"

namespace pleat::host {

void SessionManager::wish(SessionWishes wishes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(wishes_, wishes) != wishes) {
    wake();
  }
}

}  // namespace pleat::host
