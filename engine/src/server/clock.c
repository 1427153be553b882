/* Preloaded into a server, so that its time stands still whenever its side's clock does. Sleeps, timeouts,
 * checkpoint_timeout, autovacuum_naptime and the cost delays then go by the side's own time.
 *
 * host/clock.rs writes the word that this reads, and explains it. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL
#define MILLISECOND 1000000LL
#define IS_STOPPED 1

static const uint64_t never_stopped = 0;
static const uint64_t *word = &never_stopped;
static uintptr_t program_start, program_end;

static int read_kernel_clock(clockid_t clock, struct timespec *time)
{
    /* Found on first use, since another library's constructor may ask before ours has run. */
    static int (*real)(clockid_t, struct timespec *);
    if (real == NULL)
        real = (int (*)(clockid_t, struct timespec *)) dlsym(RTLD_NEXT, "clock_gettime");
    return real(clock, time);
}

static int find_program(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void) size, (void) unused;
    program_start = UINTPTR_MAX;
    for (const ElfW(Phdr) *part = program->dlpi_phdr; part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        uintptr_t start = program->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD) {
            program_start = start < program_start ? start : program_start;
            program_end = end > program_end ? end : program_end;
        }
    }
    /* The program comes before its libraries. */
    return 1;
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("PGVERSUS_CLOCK");
    int file = path == NULL ? -1 : open(path, O_RDWR);
    if (file < 0)
        return;
    uint64_t *shared = mmap(NULL, 2 * sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (shared != MAP_FAILED) {
        dl_iterate_phdr(find_program, NULL);
        /* Tells that the library was loaded. */
        shared[1] = 1;
        word = shared;
    }
}

static uint64_t read_word(void)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static int64_t nanoseconds(const struct timespec *time)
{
    return time->tv_sec > INT32_MAX * 2LL ? INT64_MAX / 2 : time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec timespec_of(int64_t time)
{
    return (struct timespec) {.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

/* What the kernel's clock shows, less the time that the side has lost. */
static int64_t side_time(clockid_t clock)
{
    for (;;) {
        uint64_t seen = read_word();
        struct timespec now, monotonic;
        read_kernel_clock(clock, &now);
        int64_t lost = (int64_t) (seen >> 1);
        if (seen & IS_STOPPED) {
            monotonic = now;
            if (clock != CLOCK_MONOTONIC)
                read_kernel_clock(CLOCK_MONOTONIC, &monotonic);
            lost = nanoseconds(&monotonic) - lost;
        }
        /* This process may have been suspended since the first line. */
        if (read_word() == seen)
            return nanoseconds(&now) - lost;
    }
}

/* Libraries keep the kernel's time, since they may hand a deadline back to the kernel. PostgreSQL never does. */
static int read_clock(clockid_t clock, struct timespec *time, const void *caller)
{
    bool is_the_program = (uintptr_t) caller >= program_start && (uintptr_t) caller < program_end;
    bool tells_the_time = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW;
    if (!is_the_program || !tells_the_time)
        return read_kernel_clock(clock, time);
    *time = timespec_of(side_time(clock));
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    return read_clock(clock, time, __builtin_return_address(0));
}

/* Under another name, since C libraries disagree on its declaration. */
int time_of_day(struct timeval *time, void *zone) __asm__("gettimeofday");
int time_of_day(struct timeval *time, void *zone)
{
    struct timespec now;
    read_clock(CLOCK_REALTIME, &now, __builtin_return_address(0));
    if (time != NULL)
        *time = (struct timeval) {.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
    return zone == NULL ? 0 : (int) syscall(SYS_gettimeofday, NULL, zone);
}

time_t time(time_t *seconds)
{
    struct timespec now;
    read_clock(CLOCK_REALTIME, &now, __builtin_return_address(0));
    if (seconds != NULL)
        *seconds = now.tv_sec;
    return now.tv_sec;
}

/* As poll, with a deadline in the side's time. */
static int poll_until(struct pollfd *files, nfds_t count, int64_t deadline)
{
    for (;;) {
        int64_t left = deadline - side_time(CLOCK_MONOTONIC);
        /* Between slices a server is not suspended, and must not spin. */
        int64_t least = read_word() & IS_STOPPED ? MILLISECOND : 0;
        struct timespec wait = timespec_of(left <= 0 ? 0 : left < least ? least : left);
        int ready = ppoll(files, count, &wait, NULL);
        if (ready != 0 || side_time(CLOCK_MONOTONIC) >= deadline)
            return ready;
    }
}

int poll(struct pollfd *files, nfds_t count, int timeout)
{
    if (timeout < 0)
        return ppoll(files, count, NULL, NULL);
    return poll_until(files, count, side_time(CLOCK_MONOTONIC) + timeout * MILLISECOND);
}

int nanosleep(const struct timespec *length, struct timespec *rest)
{
    int64_t deadline = side_time(CLOCK_MONOTONIC) + nanoseconds(length);
    int outcome = poll_until(NULL, 0, deadline);
    int64_t left = deadline - side_time(CLOCK_MONOTONIC);
    if (outcome < 0 && rest != NULL)
        *rest = timespec_of(left < 0 ? 0 : left);
    return outcome;
}

/* Before 16, this is how PostgreSQL sleeps. */
int select(int count, fd_set *reading, fd_set *writing, fd_set *failing, struct timeval *timeout)
{
    static int (*real)(int, fd_set *, fd_set *, fd_set *, struct timeval *);
    if (count == 0 && timeout != NULL)
        return nanosleep(&(struct timespec) {timeout->tv_sec, timeout->tv_usec * 1000}, NULL);
    if (real == NULL)
        real = (int (*)(int, fd_set *, fd_set *, fd_set *, struct timeval *)) dlsym(RTLD_NEXT, "select");
    return real(count, reading, writing, failing, timeout);
}

int epoll_wait(int set, struct epoll_event *events, int most, int timeout)
{
    if (timeout <= 0)
        return epoll_pwait(set, events, most, timeout, NULL);
    uint64_t seen = read_word();
    int64_t deadline = side_time(CLOCK_MONOTONIC) + timeout * MILLISECOND;
    int ready = epoll_pwait(set, events, most, timeout, NULL);
    /* Being suspended ends it with EINTR. The caller would wait again, but rounds to milliseconds. */
    bool has_stood = read_word() != seen || (seen & IS_STOPPED);
    if (!has_stood || ready > 0 || (ready < 0 && errno != EINTR))
        return ready;
    do {
        ready = poll_until(&(struct pollfd) {.fd = set, .events = POLLIN}, 1, deadline);
        if (ready <= 0)
            return ready;
        ready = epoll_pwait(set, events, most, 0, NULL);
    } while (ready == 0);
    return ready;
}

/* The postmaster ends its children so if pgversus is killed, and they may be suspended then. */
int kill(pid_t process, int signal)
{
    int outcome = (int) syscall(SYS_kill, process, signal);
    if (outcome == 0 && signal == SIGQUIT)
        syscall(SYS_kill, process, SIGCONT);
    return outcome;
}
