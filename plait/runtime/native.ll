; What pool.ll, heap.ll and entry.ll share. native.py joins them, and adds two routines that depend
; on the target: @pause, the hint for a spinning loop, and @prefer_huge_pages.

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @sched_yield()
declare i32 @timespec_get(ptr, i32)
declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare void @free(ptr)

;               failure, first block, lock, arena, call
%frame = type { i64,     ptr,         i64,  ptr,   ptr }

define internal void @lock(ptr %lock) {
entry:
  br label %try
try:
  %was = atomicrmw xchg ptr %lock, i64 1 acquire
  %mine = icmp eq i64 %was, 0
  br i1 %mine, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %try
done:
  ret void
}

define internal void @unlock(ptr %lock) {
  store atomic i64 0, ptr %lock release, align 8
  ret void
}
