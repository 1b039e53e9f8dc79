// Each thread that does interruptible work has a one-shot timer on its own processor time. Starting
// work only reads whether that is running, so a short call makes no system call.
//
// In the library, a tick only notes that it is time to ask. Generated code has no checks, so a tick
// that lands in it asks then and there. That is as safe as a call from that code would be, since it
// is inside no other function. To stop it, the handler makes the thread resume in a longjmp.

#include "runtime/os/interruption.h"

#include <link.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <ctime>
#include <utility>

namespace loopwright {
namespace {

/// Its default action is none, and debuggers let it pass.
constexpr int kTickSignal = SIGURG;
constexpr long kTickNanoseconds = 100'000'000;
/// After a tick that found generated code in a call of something else.
constexpr long kRetryNanoseconds = 1'000'000;

struct AbandonableCall {
  Interruptible::State* scope;
  CodeRange code;
  sigjmp_buf exit;
};

/// What a thread shares with its signal handler.
struct Watch {
  Interruptible::State* volatile scope = nullptr;
  AbandonableCall* volatile call = nullptr;
  volatile bool ticking = false;
  volatile bool due = false;
  bool has_timer = false;
  timer_t timer = {};
};

constinit thread_local Watch thread_watch;
struct sigaction earlier_action = {};

void set_timer(Watch& watch, long nanoseconds) {
  watch.ticking = true;
  const itimerspec once = {.it_value = {.tv_nsec = nanoseconds}};
  if (watch.has_timer) ::timer_settime(watch.timer, 0, &once, nullptr);
}

void ask(Watch& watch) noexcept {
  Interruptible::State& scope = *watch.scope;
  watch.due = false;
  if (scope.stopped) return;
  try {
    scope.ask();
  } catch (...) {
    scope.cause = std::current_exception();
    scope.stopped = true;
  }
  set_timer(watch, kTickNanoseconds);
}

[[noreturn, maybe_unused]] void abandon(AbandonableCall* call) { siglongjmp(call->exit, 1); }

#if defined(__x86_64__)
uintptr_t instruction_of(const mcontext_t& machine) { return machine.gregs[REG_RIP]; }

void resume_in_abandon(mcontext_t& machine, AbandonableCall* call) {
  machine.gregs[REG_RIP] = reinterpret_cast<greg_t>(&abandon);
  machine.gregs[REG_RDI] = reinterpret_cast<greg_t>(call);
  machine.gregs[REG_RSP] = (machine.gregs[REG_RSP] & ~greg_t{15}) - 8;
}
#elif defined(__aarch64__)
uintptr_t instruction_of(const mcontext_t& machine) { return machine.pc; }

void resume_in_abandon(mcontext_t& machine, AbandonableCall* call) {
  machine.pc = reinterpret_cast<uintptr_t>(&abandon);
  machine.regs[0] = reinterpret_cast<uintptr_t>(call);
}
#else
uintptr_t instruction_of(const mcontext_t& /*machine*/) { return 0; }
void resume_in_abandon(mcontext_t& /*machine*/, AbandonableCall* /*call*/) {}
#endif

void tick(Watch& watch, mcontext_t& machine) {
  watch.ticking = false;
  watch.due = true;
  AbandonableCall* const call = watch.call;
  if (call == nullptr) {
    if (watch.scope != nullptr) set_timer(watch, kTickNanoseconds);
    return;
  }
  const uintptr_t instruction = instruction_of(machine);
  if (instruction < call->code.begin || instruction >= call->code.end)
    return set_timer(watch, kRetryNanoseconds);
  if (call->scope == watch.scope) ask(watch);
  if (call->scope->stopped) resume_in_abandon(machine, call);
  set_timer(watch, kTickNanoseconds);
}

void on_tick_signal(int number, siginfo_t* info, void* context) {
  const int saved = errno;
  if (info->si_code == SI_TIMER) {
    tick(*static_cast<Watch*>(info->si_value.sival_ptr),
         static_cast<ucontext_t*>(context)->uc_mcontext);
  } else if (earlier_action.sa_handler != SIG_DFL && earlier_action.sa_handler != SIG_IGN) {
    (earlier_action.sa_flags & SA_SIGINFO) != 0 ? earlier_action.sa_sigaction(number, info, context)
                                                : earlier_action.sa_handler(number);
  }
  errno = saved;
}

/// A forked child has no timer, and does not answer to what stops its parent.
void forget_watch() {
  thread_watch.scope = nullptr;
  thread_watch.call = nullptr;
  thread_watch.ticking = false;
  thread_watch.has_timer = false;
}

void install_handlers() {
  struct sigaction action = {};
  action.sa_sigaction = on_tick_signal;
  // What a tick asks may start threads, which must not inherit a blocked signal.
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
  ::sigaction(kTickSignal, &action, &earlier_action);
  ::pthread_atfork(nullptr, nullptr, forget_watch);
}

struct TimerKeeper {
  ~TimerKeeper() {
    if (std::exchange(thread_watch.has_timer, false)) ::timer_delete(thread_watch.timer);
  }
};

void start_ticking(Watch& watch) {
  if (!watch.has_timer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ::pthread_once(&once, install_handlers);
    thread_local const TimerKeeper keeper;
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = kTickSignal;
    event.sigev_value.sival_ptr = &watch;
    event._sigev_un._tid = ::gettid();
    watch.has_timer = ::timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &watch.timer) == 0;
  }
  set_timer(watch, kTickNanoseconds);
}

/// Says which call a tick may abandon, until it is destroyed.
class InnermostCall {
 public:
  InnermostCall(Watch& watch, AbandonableCall* call) : watch_(watch), outer_(watch.call) {
    std::atomic_signal_fence(std::memory_order_release);
    watch.call = call;
  }
  InnermostCall(const InnermostCall&) = delete;
  InnermostCall& operator=(const InnermostCall&) = delete;
  ~InnermostCall() { watch_.call = outer_; }

 private:
  Watch& watch_;
  AbandonableCall* outer_;
};

[[gnu::noinline]] bool enter_with_exit(AbandonableCall& call, const Callback<void()>& enter) {
  if (sigsetjmp(call.exit, 0) != 0) return false;
  enter();
  return true;
}

}  // namespace

Interruptible::Interruptible(Callback<void()> ask) : state_{ask} {
  Watch& watch = thread_watch;
  state_.outer = watch.scope;
  watch.scope = &state_;
  if (!watch.ticking) start_ticking(watch);
}

Interruptible::~Interruptible() { thread_watch.scope = state_.outer; }

void check_interrupt() {
  Watch& watch = thread_watch;
  Interruptible::State* const scope = watch.scope;
  if (scope == nullptr) return;
  if (watch.due) ask(watch);
  if (scope->stopped) std::rethrow_exception(scope->cause);
}

bool is_interrupted() noexcept {
  Watch& watch = thread_watch;
  Interruptible::State* const scope = watch.scope;
  if (scope == nullptr) return false;
  ask(watch);
  return scope->stopped;
}

Interruptible::State* current_interruptible() { return thread_watch.scope; }

CodeRange code_around(const void* address) {
  CodeRange range = {reinterpret_cast<uintptr_t>(address), 0};
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* data) {
        auto& found = *static_cast<CodeRange*>(data);
        for (int at = 0; at < library->dlpi_phnum; ++at) {
          const auto& segment = library->dlpi_phdr[at];
          const uintptr_t begin = library->dlpi_addr + segment.p_vaddr;
          if (segment.p_type != PT_LOAD || found.begin - begin >= segment.p_memsz) continue;
          found = {begin, begin + segment.p_memsz};
          return 1;
        }
        return 0;
      },
      &range);
  return range;
}

bool run_abandonable(Interruptible::State* scope, CodeRange code, Callback<void()> enter) {
  Watch& watch = thread_watch;
  if (scope != nullptr && scope->stopped) return false;
  if (scope == nullptr || code.begin >= code.end) {
    // An outer call of the same code must not be abandoned from within this one.
    const InnermostCall none(watch, nullptr);
    enter();
    return true;
  }
  AbandonableCall call;
  call.scope = scope;
  call.code = code;
  const InnermostCall innermost(watch, &call);
  if (!watch.ticking) start_ticking(watch);
  return enter_with_exit(call, enter);
}

}  // namespace loopwright
