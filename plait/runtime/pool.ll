; The thread pool.
;
; A loop is cut into one share for each thread. Share 0 is the caller's, and share k is posted to
; worker k's mailbox, so that a share meets the same cache from call to call. A mailbox's state is
; 0 (empty), 1 (posted) or 2 (running). Whoever moves it on from 1 runs the share: the caller takes
; back what a late worker has not started, and never waits for a thread to wake.

;                 state, asleep, task, closure, first, end, mutex,     condition, padding
%mailbox = type { i32,   i32,    ptr,  ptr,     i64,   i64, [8 x i64], [8 x i64], [11 x i64] }

@mailboxes = internal global [1024 x %mailbox] zeroinitializer, align 128
@workers = internal global i64 0, align 128
@busy = internal global i32 0, align 128

define internal ptr @mailbox_of(i64 %worker) {
  %box = getelementptr [1024 x %mailbox], ptr @mailboxes, i64 0, i64 %worker
  ret ptr %box
}

define internal void @run_range(ptr %task, ptr %closure, i64 %first, i64 %end) {
entry:
  br label %test
test:
  %i = phi i64 [ %first, %entry ], [ %next, %body ]
  %more = icmp slt i64 %i, %end
  br i1 %more, label %body, label %done
body:
  call void %task(ptr %closure, i64 %i)
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}

; Runs the mailbox's share, if it is posted and no other thread gets to it first.
define internal i1 @serve(ptr %box) {
entry:
  %state = load atomic i32, ptr %box monotonic, align 4
  %posted = icmp eq i32 %state, 1
  br i1 %posted, label %claim, label %missed
claim:
  %exchange = cmpxchg ptr %box, i32 1, i32 2 acquire monotonic
  %won = extractvalue { i32, i1 } %exchange, 1
  br i1 %won, label %run, label %missed
run:
  %task.at = getelementptr %mailbox, ptr %box, i32 0, i32 2
  %closure.at = getelementptr %mailbox, ptr %box, i32 0, i32 3
  %first.at = getelementptr %mailbox, ptr %box, i32 0, i32 4
  %end.at = getelementptr %mailbox, ptr %box, i32 0, i32 5
  %task = load ptr, ptr %task.at
  %closure = load ptr, ptr %closure.at
  %first = load i64, ptr %first.at
  %end = load i64, ptr %end.at
  call void @run_range(ptr %task, ptr %closure, i64 %first, i64 %end)
  store atomic i32 0, ptr %box release, align 4
  ret i1 true
missed:
  ret i1 false
}

; The poster writes the state and then reads `asleep`; @sleep does the reverse. So at least one of
; them sees the other, and no wake-up is lost.
define internal void @post(ptr %box, ptr %task, ptr %closure, i64 %first, i64 %end) {
entry:
  %asleep.at = getelementptr %mailbox, ptr %box, i32 0, i32 1
  %task.at = getelementptr %mailbox, ptr %box, i32 0, i32 2
  %closure.at = getelementptr %mailbox, ptr %box, i32 0, i32 3
  %first.at = getelementptr %mailbox, ptr %box, i32 0, i32 4
  %end.at = getelementptr %mailbox, ptr %box, i32 0, i32 5
  store ptr %task, ptr %task.at
  store ptr %closure, ptr %closure.at
  store i64 %first, ptr %first.at
  store i64 %end, ptr %end.at
  store atomic i32 1, ptr %box seq_cst, align 4
  %asleep = load atomic i32, ptr %asleep.at seq_cst, align 4
  %awake = icmp eq i32 %asleep, 0
  br i1 %awake, label %done, label %wake
wake:
  %mutex = getelementptr %mailbox, ptr %box, i32 0, i32 6
  %condition = getelementptr %mailbox, ptr %box, i32 0, i32 7
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i32 0, ptr %asleep.at seq_cst, align 4
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %done
done:
  ret void
}

; Returns on any wake-up, even if the share has been taken back: more are likely to follow.
define internal void @sleep(ptr %box) {
entry:
  %asleep.at = getelementptr %mailbox, ptr %box, i32 0, i32 1
  %mutex = getelementptr %mailbox, ptr %box, i32 0, i32 6
  %condition = getelementptr %mailbox, ptr %box, i32 0, i32 7
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i32 1, ptr %asleep.at seq_cst, align 4
  %state = load atomic i32, ptr %box seq_cst, align 4
  %posted = icmp eq i32 %state, 1
  br i1 %posted, label %done, label %wait
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %done
done:
  store atomic i32 0, ptr %asleep.at seq_cst, align 4
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define i64 @plait_nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @timespec_get(ptr %time, i32 1)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %fraction
  ret i64 %sum
}

; Spins for up to a millisecond until the word has the value, and tells whether it does. After 50
; microseconds it lets others have the core, in case the thread that it waits for is one of them.
define internal i1 @spin_until(ptr %word, i32 %value) {
entry:
  %start = call i64 @plait_nanoseconds()
  br label %look
look:
  %spins = phi i32 [ 0, %entry ], [ %next, %wait ], [ 0, %clock ], [ 0, %yield ]
  %seen = load atomic i32, ptr %word acquire, align 4
  %arrived = icmp eq i32 %seen, %value
  br i1 %arrived, label %done, label %wait
wait:
  call void @pause()
  %next = add i32 %spins, 1
  %again = icmp ult i32 %next, 64
  br i1 %again, label %look, label %clock
clock:
  %now = call i64 @plait_nanoseconds()
  %elapsed = sub i64 %now, %start
  %eager = icmp ult i64 %elapsed, 50000
  br i1 %eager, label %look, label %yield
yield:
  call i32 @sched_yield()
  %patient = icmp ult i64 %elapsed, 1000000
  br i1 %patient, label %look, label %done
done:
  ret i1 %arrived
}

define internal ptr @work(ptr %box) {
entry:
  br label %idle
idle:
  %posted = call i1 @spin_until(ptr %box, i32 1)
  br i1 %posted, label %run, label %rest
run:
  call i1 @serve(ptr %box)
  br label %idle
rest:
  call void @sleep(ptr %box)
  br label %idle
}

; One loop has the pool at a time. Another, nested or from another thread, runs on its caller alone.
define void @plait_parallel(ptr %task, ptr %closure, i64 %count) {
entry:
  %workers = load atomic i64, ptr @workers acquire, align 8
  %threads = add i64 %workers, 1
  %shares = call i64 @llvm.smin.i64(i64 %count, i64 %threads)
  %helpers = sub i64 %shares, 1
  %several = icmp sgt i64 %shares, 1
  br i1 %several, label %acquire, label %alone
acquire:
  %was = atomicrmw xchg ptr @busy, i32 1 acquire
  %mine = icmp eq i32 %was, 0
  br i1 %mine, label %post, label %alone
alone:
  call void @run_range(ptr %task, ptr %closure, i64 0, i64 %count)
  ret void
post:
  ; From the last share down, so that what is left at the end is the caller's.
  %share = phi i64 [ %helpers, %acquire ], [ %worker, %post ]
  %end = phi i64 [ %count, %acquire ], [ %first, %post ]
  %worker = sub i64 %share, 1
  %scaled = mul i64 %count, %share
  %first = udiv i64 %scaled, %shares
  %to = call ptr @mailbox_of(i64 %worker)
  call void @post(ptr %to, ptr %task, ptr %closure, i64 %first, i64 %end)
  %all.posted = icmp eq i64 %worker, 0
  br i1 %all.posted, label %own, label %post
own:
  call void @run_range(ptr %task, ptr %closure, i64 0, i64 %first)
  br label %take
take:
  %late = phi i64 [ 0, %own ], [ %late.next, %take ]
  %from = call ptr @mailbox_of(i64 %late)
  call i1 @serve(ptr %from)
  %late.next = add i64 %late, 1
  %all.started = icmp eq i64 %late.next, %helpers
  br i1 %all.started, label %join, label %take
join:
  %slow = phi i64 [ 0, %take ], [ %slow, %join ], [ %slow.next, %joined ]
  %box = call ptr @mailbox_of(i64 %slow)
  %empty = call i1 @spin_until(ptr %box, i32 0)
  br i1 %empty, label %joined, label %join
joined:
  %slow.next = add i64 %slow, 1
  %all.done = icmp eq i64 %slow.next, %helpers
  br i1 %all.done, label %release, label %join
release:
  store atomic i32 0, ptr @busy release, align 4
  ret void
}

; Starts workers until there are this many, or no more can be had. Not for two threads at once.
define void @plait_start_workers(i64 %wanted) {
entry:
  %thread = alloca i64
  %limit = call i64 @llvm.smin.i64(i64 %wanted, i64 1024)
  br label %test
test:
  %count = load atomic i64, ptr @workers monotonic, align 8
  %more = icmp slt i64 %count, %limit
  br i1 %more, label %start, label %done
start:
  %box = call ptr @mailbox_of(i64 %count)
  store %mailbox zeroinitializer, ptr %box
  %mutex = getelementptr %mailbox, ptr %box, i32 0, i32 6
  %condition = getelementptr %mailbox, ptr %box, i32 0, i32 7
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @work, ptr %box)
  %running = icmp eq i32 %error, 0
  br i1 %running, label %started, label %done
started:
  atomicrmw add ptr @workers, i64 1 release
  br label %test
done:
  ret void
}

; For the child of a fork, which has none of the threads.
define void @plait_forget_workers() {
  store i64 0, ptr @workers
  store i32 0, ptr @busy
  ret void
}
